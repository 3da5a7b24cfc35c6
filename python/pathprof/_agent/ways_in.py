"""Makes the one `Attachment`: for a call or the launcher, for autoattach, or in a spawned child."""

import sys

from .._guest.faults import contained
from . import root
from .arguments import Arguments
from .attachment import Attachment

# At most one entry. Of two threads that attach at once, setdefault() picks the winner without a
# lock, which a forked child might inherit in the locked state.
_attached: dict[str, Attachment] = {}


def by_call(url: str | None, target: str | None, token: str | None) -> None:
    arguments = Arguments(url, target, token)
    attachment = _attach(arguments, is_root=not (root.is_an_ancestor() and _is_worker()))
    if not _is_importing():
        attachment.insist(arguments)


def automatically(may_wait: bool = False) -> None:
    """For every program that the job starts too. Autoattach runs in a finder, which can't wait."""
    with contained("attach"):
        _attach(Arguments(), is_root=not (root.is_an_ancestor() or _is_worker()), may_wait=may_wait)


def in_spawned_child(**arguments: str | None) -> None:
    """Takes the arguments that the parent was attached with."""
    with contained("attach"):
        _attach(Arguments(**arguments), is_root=False)


def _attach(arguments: Arguments, is_root: bool, may_wait: bool = True) -> Attachment:
    fresh = Attachment(arguments)
    attachment = _attached.setdefault("attachment", fresh)
    if attachment is fresh:
        attachment.install(is_root, not is_root and _is_worker(), may_wait)
    return attachment


def _is_worker() -> bool:
    # A spawned child imports the job's modules before it learns who its parent is.
    if any(word.startswith("from multiprocessing.") for word in sys.orig_argv):
        return True
    return root.multiprocessing_parent() is not None


def _is_importing() -> bool:
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__":
            return True
    return False
