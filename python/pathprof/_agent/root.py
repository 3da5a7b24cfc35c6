"""The root of a job's processes on one host: the one that attached first, and what it leaves.

Its children may compute before it has imported JAX, so it can't wait for its `Family`.
"""

import os
import sys

from .._guest.faults import ignoring
from .._guest.imports import apart_from_the_job

with apart_from_the_job():
    import fcntl

_VARIABLE = "PATHPROF_ATTACHED_PID"
_MFD_CLOEXEC = 1
_HIGH_DESCRIPTOR = 500  # The low ones are the job's, which may count on getting 3.


def become(target: str) -> int | None:
    """Returns the family's file, which is in this process's memory."""
    os.environ[_VARIABLE] = str(os.getpid())
    with ignoring(OSError, ImportError), apart_from_the_job():
        return out_of_the_way(getattr(os, "memfd_create", _memfd_create)(file_name(target)))
    return None


def out_of_the_way(descriptor: int) -> int:
    """Moves it to a high number."""
    try:
        lowest = min(_HIGH_DESCRIPTOR, os.sysconf("SC_OPEN_MAX") // 2)
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, lowest)
    finally:
        os.close(descriptor)


def file_name(target: str) -> str:
    return f"pathprof-{os.fsencode(target).hex()[:200]}."


def is_an_ancestor() -> bool:
    return os.environ.get(_VARIABLE, "") not in ("", str(os.getpid()))


def pid() -> int:
    """For a process that is not the root."""
    named = os.environ.get(_VARIABLE, "")
    return int(named) if named.isdecimal() else multiprocessing_parent() or os.getppid()


def multiprocessing_parent() -> int | None:
    find = getattr(sys.modules.get("multiprocessing"), "parent_process", None)
    parent = find and find()
    return parent.pid if parent else None


def _memfd_create(name: str) -> int:
    """The Pythons of conda lack os.memfd_create, and ctypes itself would import much more."""
    c = __import__("_ctypes")
    function = type("function", (c.CFuncPtr,), {"_flags_": c.FUNCFLAG_CDECL})
    return int(function(c.dlsym(c.dlopen(None), "memfd_create"))(name.encode(), _MFD_CLOEXEC))
