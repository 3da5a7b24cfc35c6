"""Hears of the SystemExit that ends the program, however it was raised.

Python shows it to no hook. But it reads the exception's `code`, when no frame is left, so for the
life of the recorder that attribute is one of ours, which does all that Python's own does.
"""

from __future__ import annotations

import functools
import gc
import sys

from .._guest import hooks, in_c
from .._guest.faults import ignoring

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_PYTHONS = vars(SystemExit)["code"]


def listen(on_exit: Callable[[SystemExit, object], None]) -> None:
    """`on_exit` gets the exception and its code."""

    def read(call: functools.partial[object]) -> object:
        code = _PYTHONS.__get__(*call.args[1:])
        if sys._getframe(hooks.CALLER - 1).f_back is None:
            with ignoring(Exception):
                on_exit(call.args[1], code)
        return code

    writing = {"__set__": _PYTHONS.__set__, "__delete__": _PYTHONS.__delete__}
    _put(
        type(
            "member_descriptor", (), {"__get__": hooks.around(_PYTHONS.__get__, read), **writing}
        )()
    )


def stop_listening() -> None:
    """A finalizer may read a code after Python has emptied our modules."""
    if vars(SystemExit)["code"] is not _PYTHONS:
        _put(_PYTHONS)


def _put(descriptor: object) -> None:
    """A built-in class refuses `setattr`. Python's cache of attributes holds no reference."""
    [attributes] = gc.get_referents(vars(SystemExit))
    old, attributes["code"] = attributes["code"], descriptor
    in_c.python_api("PyType_ClearCache", None)()
    del old
