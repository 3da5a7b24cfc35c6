"""The one way to be called on the job's threads.

The job's tracers see nothing of what is made here, and its tracebacks show no frame. A *listener*
can't fail: its exceptions are dropped, unless a signal's handler of the job's has raised them.
"""

from __future__ import annotations

import ctypes
import functools

from . import faults, in_c
from .tracers import unseen, unseen_wrapper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .tracers import Function

CALLER = 2  # For `sys._getframe` in a listener: the frame that made the call.
_PENDING = object()


def listener(listen: Function) -> Function:
    """For a list of callbacks. `listen` gets their arguments."""
    return unseen(guarded(listen))


def guarded(listen: Function) -> Function:
    """A listener that tracers do see, which is enough where the job itself calls us."""

    @functools.wraps(listen)
    def hook(*args: Any, **kwargs: Any) -> None:
        try:
            listen(*args, **kwargs)
        except BaseException as error:
            if is_jobs(error):
                faults.drop_our_frames(error)
                raise

    return hook


def after(original: Function, listen: Callable[[Any, tuple[Any, ...], Any], None]) -> Function:
    """Takes the original's place. `listen` gets the result, `args` and `kwargs` of each call."""

    def wrap(function: Function) -> Function:
        def hook(*args: Any, **kwargs: Any) -> Any:
            result = _PENDING
            try:
                result = function(*args, **kwargs)
                listen(result, args, kwargs)
            except BaseException as error:
                if result is _PENDING or is_jobs(error):
                    faults.drop_our_frames(error)
                    raise
            return result

        return hook

    return unseen_wrapper(original, wrap)


def before(original: Function, listen: Function) -> Function:
    """Takes the original's place. `listen` gets the arguments of each call, ahead of it."""

    def wrap(function: Function) -> Function:
        def hook(*args: Any, **kwargs: Any) -> Any:
            try:
                with faults.ignoring(Exception):
                    listen(*args, **kwargs)
                return function(*args, **kwargs)
            except BaseException as error:
                faults.drop_our_frames(error)
                raise

        return hook

    return unseen_wrapper(original, wrap)


def around(original: Function, handle: Callable[[functools.partial[Any]], Any]) -> Function:
    """Takes the original's place. `handle` gets each call to make, and answers for it in full."""

    def wrap(function: Function) -> Function:
        def hook(*args: Any, **kwargs: Any) -> Any:
            try:
                return handle(functools.partial(function, *args, **kwargs))
            except BaseException as error:
                faults.drop_our_frames(error)
                raise

        return hook

    return unseen_wrapper(original, wrap)


def method(hook: Function) -> Any:
    """Makes a hook get `self`, as a function in a class does."""
    return in_c.python_api("PyInstanceMethod_New", ctypes.py_object, ctypes.py_object)(hook)


def is_jobs(error: BaseException) -> bool:
    return not isinstance(error, Exception) or faults.is_from_signal(error)
