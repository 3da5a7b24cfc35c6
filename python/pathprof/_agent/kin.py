"""The names that tell a process's job from others, even before it has imported JAX. It is lean."""

import functools
import os

from .._errors import Json
from .._guest.faults import ignoring
from .._recorder import text
from . import root

# The first that is set counts. torchrun's is "none" unless it was given one.
_JOB_VARIABLES = "PATHPROF_JOB", "SLURM_JOB_ID", "TORCHELASTIC_RUN_ID", "RAY_JOB_ID"


def job() -> str:
    """It stays the same when the job is started again."""
    names = (os.environ.get(variable, "").strip() for variable in _JOB_VARIABLES)
    return text.clean(next((name for name in names if name not in ("", "none")), ""))


def family() -> str:
    """A process shares it with its children."""
    return _family_of(root.pid())


@functools.cache
def _family_of(pid: int) -> str:
    namespace = ""
    with ignoring(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return text.clean(f"{pid} {namespace} {os.uname().nodename}")


def fields() -> Json:
    return {"family": family(), **({"job_name": name} if (name := job()) else {})}
