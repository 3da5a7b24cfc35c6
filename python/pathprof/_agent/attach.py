"""The ways in: a call or the launcher, autoattach, and a child that multiprocessing spawns."""

import sys
import traceback
from typing import TYPE_CHECKING

from .._errors import contained
from . import family
from .settings import Arguments

if TYPE_CHECKING:
    from .process import Process

# At most one entry. Of two threads that attach at once, setdefault() picks the winner without a
# lock, which a forked child might inherit in the locked state.
_attached: "dict[str, Process]" = {}


def attach(url: str | None = None, target: str | None = None, token: str | None = None) -> None:
    """Lets a pathprof service trace this job. Arguments override the PATHPROF_* variables.

    It returns at once and never raises. It may come before or after `import jax`, and the agent
    dials once the job has initialised its backends. A second call does nothing.

    In a `multiprocessing` child of an attached job, the call says that this child is to be traced.
    That is not so while a module is being imported, because every child runs the job's imports.
    """
    with contained("attach"):
        arguments = Arguments(url, target, token)
        process = _process(arguments, is_root=not (family.has_root() and _is_worker()))
        if not _is_importing():
            process.insist(arguments)


def attach_automatically() -> None:
    """For autoattach, which runs in every program that the job starts too."""
    _process(Arguments(), is_root=not (family.has_root() or _is_worker()))


def attach_in_child(*arguments: str | None) -> None:
    """For a spawned child, with the arguments that its parent was attached with."""
    _process(Arguments(*arguments), is_root=False)


def _process(arguments: Arguments, is_root: bool) -> "Process":
    from .process import Process

    fresh = Process(arguments, is_root)
    process = _attached.setdefault("process", fresh)
    if process is fresh:
        process.install()
    return process


def _is_worker() -> bool:
    # A spawned child imports the job's modules before it learns who its parent is.
    if any(word.startswith("from multiprocessing.") for word in sys.orig_argv):
        return True
    return family.multiprocessing_parent() is not None


def _is_importing() -> bool:
    return any(
        frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"
        for frame, _ in traceback.walk_stack(sys._getframe())
    )
