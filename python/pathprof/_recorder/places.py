"""Names a stack by its place: the user's innermost line, and what that line is doing."""

import operator
import os
from collections.abc import Sequence
from types import FrameType
from typing import NamedTuple

from .._errors import Json
from . import bytecode, text
from .owners import Owner, owner_of

HOST, DEVICE, DISPATCH, COMPILE, GC, WAIT = "host", "device", "dispatch", "compile", "gc", "wait"
ON_DEVICES = (DEVICE, DISPATCH)  # The kinds in which the loop may be waiting for its devices.
MAX_SITES = 1024

# JAX's functions, of all versions, under which it traces, lowers or compiles.
_COMPILING = frozenset(
    {
        "_trace_for_jit",
        "trace_to_jaxpr_dynamic",
        "lower_sharding_computation",
        "lower_jaxpr_to_module",
        "_cached_compilation",
        "compile_or_get_cached",
    }
)
_FETCHING = frozenset({"_value", "block_until_ready", "effects_barrier", "device_get", "__array__"})
_FETCHING_IN_C = frozenset({"block_until_ready", "asarray"})
_WAITING_IN_C = frozenset({"acquire", "get", bytecode.ENTER})
_WAITING_MODULES = ("/threading.py", "/queue.py", "/multiprocessing/connection.py")

_name_of = operator.attrgetter("f_code.co_name")

Site = tuple[str, int, int]  # An instruction, named so that it keeps no code alive.


class Place(NamedTuple):
    function: str
    file: str | None  # None if no frame is the user's.
    line: int
    kind: str = HOST
    inside: str | None = None

    def to_json(self) -> Json:
        return {**self.where(), "kind": self.kind, **self._inside()}

    def where(self) -> Json:
        source = {"source": text.source(self.file, self.line)} if self.file else {}
        return {"function": text.clean(self.function), **source}

    def _inside(self) -> Json:
        return {"inside": text.clean(self.inside)} if self.inside else {}


def site_of(frame: FrameType) -> Site:
    code = frame.f_code
    return code.co_filename, code.co_firstlineno, frame.f_lasti


def outside_jax(frame: FrameType) -> FrameType:
    """The frame that called into JAX."""
    while owner_of(frame.f_code.co_filename) is Owner.JAX and frame.f_back:
        frame = frame.f_back
    return frame


def users_line(stack: Sequence[FrameType]) -> Place:
    """The place of a stack, innermost frame first, without what it is doing there."""
    return _place(stack, _first_of_user(stack), HOST, None)


class Places:
    def __init__(self) -> None:
        self._launching: set[Site] = set()
        self._callees: dict[Site, str | None] = {}

    def note_launch(self, site: Site) -> None:
        """A compiled program is called from C, so only its launches reveal what a line calls."""
        if len(self._launching) < MAX_SITES:
            self._launching.add(site)

    def of(self, stack: Sequence[FrameType]) -> Place:
        names = list(map(_name_of, stack))
        if not _COMPILING.isdisjoint(names):
            # JAX runs the user's function to trace it, but the calling line is what matters.
            outermost = max(index for index, name in enumerate(names) if name in _COMPILING)
            return _place(stack, _first_of_user(stack, outermost), COMPILE, None)
        user = _first_of_user(stack)
        callee = self._callee(stack[0])
        inside = callee if user == 0 else _library_function(stack[:user])
        if callee in _FETCHING_IN_C or not _FETCHING.isdisjoint(names[:user]):
            kind = DEVICE
        elif self._is_launching(stack):
            kind = DISPATCH
        elif callee in _WAITING_IN_C or stack[0].f_code.co_filename.endswith(_WAITING_MODULES):
            kind = WAIT
        else:
            kind = HOST
        return _place(stack, user, kind, inside)

    def _is_launching(self, stack: Sequence[FrameType]) -> bool:
        for frame in stack:
            if owner_of(frame.f_code.co_filename) not in (Owner.JAX, Owner.PATHPROF):
                return site_of(frame) in self._launching
        return False

    def _callee(self, frame: FrameType) -> str | None:
        site = site_of(frame)
        if site not in self._callees:
            if len(self._callees) >= MAX_SITES:
                self._callees.clear()
            self._callees[site] = bytecode.callee(frame.f_code, site[2])
        return self._callees[site]


def _first_of_user(stack: Sequence[FrameType], start: int = 0) -> int | None:
    for index in range(start, len(stack)):
        if owner_of(stack[index].f_code.co_filename) is Owner.USER:
            return index
    return None


def _place(stack: Sequence[FrameType], user: int | None, kind: str, inside: str | None) -> Place:
    if user is None:
        return Place(stack[0].f_code.co_name, None, 0, kind)
    code = stack[user].f_code
    return Place(code.co_name, code.co_filename, stack[user].f_lineno or 0, kind, inside)


def _library_function(called: Sequence[FrameType]) -> str | None:
    """The outermost of these frames, as `module.function`."""
    if not called or owner_of(file := called[-1].f_code.co_filename) is Owner.PATHPROF:
        return None
    if (name := called[-1].f_code.co_name) == "reraise_with_filtered_traceback":
        return None  # JAX's wrapper around every public function.
    module = "jax" if owner_of(file) is Owner.JAX else file.removesuffix("/__init__.py")
    return f"{os.path.basename(module).removesuffix('.py')}.{name}"
