"""Builds calls that run no bytecode: no signal's handler runs in them, and no tracer sees them.

An *action* is an endless iterator made of C's own, such as `map`, each step of which does something
and gives the result. So `map(f, action)` is the action that passes those results to `f`.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import operator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    Action = Iterator[Any]


def calling(function: Callable[..., Any], *arguments: object) -> Action:
    return itertools.starmap(function, itertools.repeat(arguments))


def together(*actions: Action) -> Action:
    """Does them in order, and gives a tuple."""
    return zip(*actions, strict=False)


def either(condition: Action, then: Action, otherwise: Action) -> Action:
    ways = itertools.repeat((then, otherwise))
    return map(next, map(operator.getitem, ways, map(operator.not_, condition)))


def attribute(action: Action) -> property:
    """For a class: reading it does the action."""
    return property(functools.partial(next, action))


def forwarding(functions: Action) -> Callable[..., Any]:
    """A callable that passes each call on to the function that the action gives."""
    kind: Callable[[], Callable[..., Any]] = type(
        "function", (), {"__call__": attribute(functions)}
    )
    return kind()


def python_api(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    """A function of Python's C API. Those in `ctypes.pythonapi` are shared with the job."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))
