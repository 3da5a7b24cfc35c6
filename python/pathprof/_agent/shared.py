"""What the agent's parts have in common, and how they report on a trace."""

from dataclasses import dataclass
from typing import Any

from .._errors import Error, Json
from .._guest import credentials
from .._guest.faults import describe
from .._job.step_log import StepLog
from .family import Family
from .outbox import Outbox
from .ownership import Ownership
from .pathways import DefaultDevice
from .settings import Settings
from .trace_files import TraceFile


@dataclass(frozen=True)
class Shared:
    settings: Settings
    family: Family
    default_device: DefaultDevice
    ownership: Ownership
    steps: StepLog
    outbox: Outbox

    def report(
        self,
        trace: str,
        state: str,
        file: TraceFile | None = None,
        offer: TraceFile | None = None,
        **fields: Any,
    ) -> None:
        body = {**self.settings.identity(), "trace": trace, "state": state, **fields}
        self.outbox.post("report", body, file, offer)

    def report_failure(self, trace: str, error: BaseException, **fields: Any) -> None:
        self.report(trace, "failed", error=_explain(error), **fields)


def _explain(error: BaseException) -> Json:
    """A trace's `error`, from an exception of ours, of JAX's or of pathwaysutils'."""
    if not isinstance(error, Error):
        message = describe(error)
        if "Another profiling session active" in message:
            hint = "Something else is profiling the job, perhaps through its profiler server."
            error = Error("target_busy", message, hint)
        elif "Bad PluginProgram" in message:
            hint = "The Pathways images are too old (options need 0.9.2), or a field is unknown."
            error = Error("target_error", message, hint)
        else:
            error = Error("target_error", message)
    text = credentials.remove(error.message)[:2000].encode(errors="replace").decode()
    fields = {"code": error.code, "message": text.replace("\0", ""), "hint": error.hint}
    return {name: value for name, value in fields.items() if value}
