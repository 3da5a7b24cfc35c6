"""Leaves the facts in a file, for a job that ends while the service is away. It is lean."""

import os
import time

from .._guest import log
from .._guest.imports import apart_from_the_job
from .._job.facts import Facts, line
from .._recorder import text
from . import kin
from .arguments import Arguments

STALL_AFTER_MS = 60_000  # The service's default.


def leave(facts: Facts, arguments: Arguments) -> None:
    now = round(time.time() * 1000)
    began = now - facts.ms(time.monotonic())
    lines = [
        "pathprof recording 1\n",
        line("run", "", text.clean(arguments.target_name), STALL_AFTER_MS),
        line("job", kin.job()),
        line("host", facts.agent, text.clean(arguments.host_name), began),
        *facts.all(),
        line("seen", now, "left", -1),
        line("end", now),
    ]
    path = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"pathprof-{facts.agent}.pathprof")
    try:
        with open(path, "x", encoding="utf-8", errors="replace", opener=_privately) as file:
            file.writelines(lines)
        outcome = f"They are in {path}: read that with `pathprof summary`, or import it."
    except OSError as error:
        outcome = f"They could not be written to {path} either: {error.strerror}."
    with apart_from_the_job():
        log.warning("the service did not take the job's last facts. %s", outcome)


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
