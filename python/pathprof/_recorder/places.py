"""Names a stack by its place: the user's innermost line, and what that line is doing."""

import os
from types import CodeType, FrameType
from typing import NamedTuple

from .._errors import Json
from . import bytecode, text
from .frames import Call, Stack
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

_JAXS_WRAPPER = "reraise_with_filtered_traceback"  # Around each of its public functions.

Site = tuple[int, int]  # A call, as a key.
_instructions: dict[Site, "_Instruction"] = {}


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


class _Instruction(NamedTuple):
    code: CodeType  # Held so that no other code gets its id.
    line: int
    callee: str | None


def site_of(call: Call) -> Site:
    return id(call[0]), call[1]


def outside_jax(frame: FrameType) -> Call:
    """The call that entered JAX."""
    while owner_of(frame.f_code.co_filename) is Owner.JAX and frame.f_back:
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


def line_of(call: Call) -> int:
    return _instruction(call).line


def users_line(stack: Stack) -> Place:
    """The place of a stack, without what it is doing there."""
    return _place(stack, _first_of_user(stack), HOST, None)


class Places:
    def __init__(self) -> None:
        self._launching: dict[Site, CodeType] = {}

    def note_launch(self, call: Call) -> None:
        """A compiled program is called from C, so only its launches reveal what a line calls."""
        if len(self._launching) < MAX_SITES:
            self._launching[site_of(call)] = call[0]

    def of(self, stack: Stack) -> Place:
        names = [code.co_name for code, _ in stack]
        if not _COMPILING.isdisjoint(names):
            # JAX runs the user's function to trace it, but the calling line is what matters.
            outermost = max(index for index, name in enumerate(names) if name in _COMPILING)
            return _place(stack, _first_of_user(stack, outermost), COMPILE, None)
        user, callee = _first_of_user(stack), _instruction(stack[0]).callee
        if callee in _FETCHING_IN_C or not _FETCHING.isdisjoint(names[:user]):
            kind = DEVICE
        elif self._is_launching(stack):
            kind = DISPATCH
        elif callee in _WAITING_IN_C or stack[0][0].co_filename.endswith(_WAITING_MODULES):
            kind = WAIT
        else:
            kind = HOST
        inside = _library_function(stack[user - 1][0]) if user else callee
        return _place(stack, user, kind, inside)

    def _is_launching(self, stack: Stack) -> bool:
        for call in stack:
            if owner_of(call[0].co_filename) not in (Owner.JAX, Owner.PATHPROF):
                return site_of(call) in self._launching
        return False


def _instruction(call: Call) -> _Instruction:
    """Hashing a code object reads all of it, so `functools.cache` would save little."""
    if (known := _instructions.get(site_of(call))) is None:
        if len(_instructions) >= MAX_SITES:
            _instructions.clear()
        known = _Instruction(call[0], bytecode.line_at(*call), bytecode.callee(*call))
        _instructions[site_of(call)] = known
    return known


def _first_of_user(stack: Stack, start: int = 0) -> int | None:
    for index in range(start, len(stack)):
        if owner_of(stack[index][0].co_filename) is Owner.USER:
            return index
    return None


def _place(stack: Stack, user: int | None, kind: str, inside: str | None) -> Place:
    if user is None:
        return Place(stack[0][0].co_name, None, 0, kind)
    code = stack[user][0]
    return Place(code.co_name, code.co_filename, line_of(stack[user]), kind, inside)


def _library_function(code: CodeType) -> str | None:
    """As `module.function`."""
    owner = owner_of(code.co_filename)
    if owner is Owner.PATHPROF or code.co_name == _JAXS_WRAPPER:
        return None
    module = "jax" if owner is Owner.JAX else code.co_filename.removesuffix("/__init__.py")
    return f"{os.path.basename(module).removesuffix('.py')}.{code.co_name}"
