"""Hides our functions from the job's debugger, profiler and coverage tool.

A tracer hears of a call before the first instruction, so the way round it must be in C. That way
takes a microsecond or two, which only a job that has set a tracer pays.
"""

from __future__ import annotations

import collections
import ctypes
import functools
import operator
import sys
import types
from _thread import get_ident
from itertools import repeat

from . import in_c
from .in_c import calling, together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .in_c import Action

    Function = Callable[..., Any]

if sys.version_info >= (3, 11):
    _thread = calling(in_c.python_api("PyThreadState_Get", ctypes.c_void_p))
    _suspend = map(in_c.python_api("PyThreadState_EnterTracing", None, ctypes.c_void_p), _thread)
    _resume = map(in_c.python_api("PyThreadState_LeaveTracing", None, ctypes.c_void_p), _thread)
    _can_suspend: Action = repeat(True)
else:
    # Here the tracer has to be taken off, and only one that is written in Python can be put back.
    _tracer = calling(sys.gettrace)
    _taken = map(collections.defaultdict(list).__getitem__, calling(get_ident))
    _suspend = together(map(list.append, _taken, _tracer), calling(sys.settrace, None))
    _resume = map(sys.settrace, map(list.pop, _taken))
    _can_suspend = map(isinstance, _tracer, repeat((types.FunctionType, types.MethodType)))

_monitoring: Any = getattr(sys, "monitoring", None)
_SETTERS = [
    *((sys, name) for name in ("settrace", "setprofile")),
    *((sys, name) for name in ("_settraceallthreads", "_setprofileallthreads")),
    (_monitoring, "use_tool_id"),
]

_switches: list[Callable[[], None]] = []  # Each sends one function the hidden way.
_has_traced = bool(
    sys.gettrace() or sys.getprofile() or (_monitoring and any(map(_monitoring.get_tool, range(6))))
)


def unseen(function: Function) -> Function:
    return unseen_wrapper(function, lambda _: function)


def unseen_wrapper(original: Function, wrap: Callable[[Function], Function]) -> Function:
    """`wrap(original)`, of which tracers see only the original."""
    seen = functools.update_wrapper(
        in_c.forwarding(_between(_resume, original, _suspend)), original
    )
    plain = wrap(original)
    hidden = in_c.either(_can_suspend, _between(_suspend, wrap(seen), _resume), repeat(plain))
    return _stand_in(original, plain, in_c.forwarding(hidden))


def choosing(original: Function, functions: Action) -> Function:
    """Takes the original's place, and passes each call on to the function that the action gives."""
    forward = in_c.forwarding(functions)
    return _stand_in(original, forward, forward)


def hide_this_thread() -> None:
    """From the tracers that watch all threads."""
    next(_suspend)


@functools.cache
def await_the_first() -> None:
    """Has each function that sets a tracer tell us first."""
    for owner, name in _SETTERS:
        if setter := getattr(owner, name, None):
            telling = map(operator.itemgetter(1), together(calling(_switch_all), repeat(setter)))
            setattr(owner, name, _stand_in(setter, in_c.forwarding(telling), setter))


def _switch_all() -> None:
    global _has_traced
    _has_traced = True
    for switch in list(_switches):
        switch()


def _between(first: Action, function: Function, last: Action) -> Action:
    """Does `first`, and gives the function for one call. Being freed after it, that does `last`."""
    one_call = type("call", (functools.partial,), {"__del__": last.__next__})
    return map(one_call, map(operator.itemgetter(1), together(first, repeat(function))))


def _stand_in(original: Function, until_traced: Function, from_then_on: Function) -> Function:
    """It looks like the original to `inspect`, `repr` and `pickle`."""
    looks = {
        "__class__": type(original),
        "__getattr__": original.__getattribute__,
        "__repr__": original.__repr__,
        "__reduce__": lambda _: original.__qualname__,
        "_kept": [until_traced],  # A switch may come in the middle of a call of it.
    }
    stand_in = type("function", (functools.partial,), looks)(until_traced)
    _switches.append(lambda: stand_in.__setstate__((from_then_on, (), None, vars(stand_in))))
    if _has_traced:
        _switch_all()
    return functools.update_wrapper(stand_in, original)
