"""Decides whether this process gets an agent."""

import os
import sys
import threading

from .._errors import contained

# Names the process that attached, so that its descendants can tell that they are not the job.
_OWNER = "PATHPROF_ATTACHED_PID"

_once = threading.Lock()


def attach(url: str | None = None, target: str | None = None, token: str | None = None) -> None:
    """Lets a pathprof service trace this job. Arguments override the PATHPROF_* variables.

    It returns at once and never raises. It may come before or after `import jax`, and the agent
    dials once the job has initialised its backends. A second call does nothing, and nor does a
    call in a `multiprocessing` child of an attached job, which runs the job's imports again.
    """
    if (_is_descendant() and _is_worker()) or not _once.acquire(blocking=False):
        return
    with contained("attach"):
        from .agent import Agent

        Agent(url, target, token).install()
        os.environ[_OWNER] = str(os.getpid())


def attach_automatically() -> None:
    """For autoattach, which runs in every program that the job starts too."""
    if not _is_descendant() and not _is_worker():
        attach()


def _is_descendant() -> bool:
    return os.environ.get(_OWNER, "") not in ("", str(os.getpid()))


def _is_worker() -> bool:
    # A spawned child imports the job's modules before it learns who its parent is.
    if any(word.startswith("from multiprocessing.") for word in sys.orig_argv):
        return True
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.parent_process())
