"""Looks into the program that is being compiled: what makes it long, and what makes it large."""

import collections
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from . import bytecode, frames, text
from .frames import Call
from .owners import USER, owner_of

MOST_EQUATIONS, SAMPLED_EQUATIONS = 200_000, 200
LARGE_BYTES = 10**9


class Jaxpr:
    """That of the launch which `frame` lies under. With none, it has no operations."""

    def __init__(self, frame: FrameType | None):
        while frame and frame.f_code.co_name != "_pjit_call_impl_python":
            frame = frame.f_back
        self._equations = list(_equations(frame.f_locals["jaxpr"])) if frame else []
        self._callers: set[CodeType] = {c for c, _ in frames.stack_of(frame)} if frame else set()

    def unrolled_loop(self) -> tuple[int, str, str, int]:
        """How many operations it has, the Python loop that makes most, and its percentage."""
        chosen = self._equations[:: len(self._equations) // SAMPLED_EQUATIONS + 1]
        loops = collections.Counter(filter(None, map(self._loop_of, chosen)))
        for (code, line), count in loops.most_common(1):
            return len(self._equations), *_place(code, line), round(100 * count / len(chosen))
        return len(self._equations), "", "", 0

    def largest_array(self) -> tuple[int, str, str] | None:
        """Its bytes and its line, if it is large. The compiler may yet do without it."""
        largest = max(self._equations, key=_bytes_made, default=None)
        if largest is not None and _bytes_made(largest) >= LARGE_BYTES:
            for call in self._users_calls(largest):
                return _bytes_made(largest), *_place(call[0], bytecode.at(*call).line)
        return None

    def _loop_of(self, equation: Any) -> tuple[CodeType, int] | None:
        loops = ((call[0], bytecode.at(*call).loop) for call in self._users_calls(equation))
        return next((loop for loop in loops if loop[1]), None)

    def _users_calls(self, equation: Any) -> Iterator[Call]:
        """Those that made it while JAX was tracing, the innermost first."""
        traceback = equation.source_info.traceback
        for code, offset in zip(*traceback.raw_frames(), strict=True) if traceback else ():
            if owner_of(code.co_filename) == USER and code not in self._callers:
                yield code, offset


def _place(code: CodeType, line: int) -> tuple[str, str]:
    return text.clean(code.co_name), text.source(code.co_filename, line)


def _bytes_made(equation: Any) -> int:
    shaped = (result.aval for result in equation.outvars if hasattr(result.aval, "dtype"))
    return max((aval.size * aval.dtype.itemsize for aval in shaped), default=0)


def _equations(jaxpr: Any) -> Iterator[Any]:
    """A function that is called many times is compiled as often, since XLA inlines it."""
    waiting, count = [(jaxpr, None)], 0
    while waiting and count < MOST_EQUATIONS:
        jaxpr, call = waiting.pop()
        for equation in jaxpr.eqns:
            inner = [value for value in equation.params.values() if hasattr(value, "eqns")]
            is_library = equation.primitive.name in ("jit", "pjit") and len(inner[0].eqns) < 32
            waiting += ((each, call or (equation if is_library else None)) for each in inner)
            if not inner:
                count += 1
                yield call or equation
