"""Makes the one `Process`: for a call or the launcher, for autoattach, or in a spawned child."""

import sys
import traceback

from . import family
from .process import Process
from .settings import Arguments

# At most one entry. Of two threads that attach at once, setdefault() picks the winner without a
# lock, which a forked child might inherit in the locked state.
_attached: dict[str, Process] = {}


def by_call(url: str | None, target: str | None, token: str | None) -> None:
    arguments = Arguments(url, target, token)
    process = _process(arguments, is_root=not (family.has_root() and _is_worker()))
    if not _is_importing():
        process.insist(arguments)


def automatically() -> None:
    """Autoattach runs in every program that the job starts too."""
    _process(Arguments(), is_root=not (family.has_root() or _is_worker()))


def in_spawned_child(*arguments: str | None) -> None:
    """Takes the arguments that the parent was attached with."""
    _process(Arguments(*arguments), is_root=False)


def _process(arguments: Arguments, is_root: bool) -> Process:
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
