"""Names a stack: as a *path* of calls, which ends in what the thread is doing there.

A path has all of the user's frames, the first few of each library that those call, and the first of
JAX's. A library's frame has its line only inside a loop, where it tells one call from the next.
"""

from __future__ import annotations

import sys

from .._errors import Json
from .._job.facts import Facts
from . import bytecode, owners, text
from .owners import JAX, USER, owner_of, package_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

    from .frames import Call, Stack

HOST, DEVICE, DISPATCH, COMPILE, GC, WAIT = "host", "device", "dispatch", "compile", "gc", "wait"
OP, IMPORT, GIL, JOIN, BACKEND = "op", "import", "gil", "join", "backend"

LIBRARY_FRAMES, MOST_FRAMES = 10, 64
_GENERATOR = 0x20  # inspect.CO_GENERATOR
MOST_NODES, MOST_LIBRARY_NODES = 6000, 4000  # The last are kept for the user's code.
MOST_SITES = 4096
MOST_RECENT = 64

# JAX's functions, of all versions, under which it traces, lowers or compiles.
_COMPILING = frozenset(
    [
        "trace_to_jaxpr",
        "trace_to_jaxpr_dynamic",
        "lower_sharding_computation",
        "lower_jaxpr_to_module",
        "_cached_compilation",
        "compile_or_get_cached",
    ]
)
_FETCHING = frozenset({"_value", "block_until_ready", "effects_barrier", "device_get", "__array__"})
_LAUNCHING = frozenset({"cache_miss", "aot_cache_miss"})
_TRANSFORMS = frozenset({"vmap_f", "grad_f", "grad_f_aux", "value_and_grad_f", "bind"})
_OPERATIONS = tuple(
    f"/_src/{name}" for name in ("numpy/", "lax/", "nn/", "random", "scipy/", "ops/")
)
_WAITING_IN_C = frozenset({"acquire", "get", bytecode.ENTER})
_WAITING_MODULES = (
    "/threading.py",
    "/queue.py",
    "/connection.py",
    "/subprocess.py",
    "/selectors.py",
)
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")
_JAXS_WRAPPER = "reraise_with_filtered_traceback"  # Around each of its public functions.
_PUBLIC = {OP: DISPATCH, IMPORT: HOST, GIL: HOST, BACKEND: HOST}


class Doing:
    """What a stack shows. `calls` are those that matter, the outermost first."""

    __slots__ = ("activity", "callee", "calls", "node")

    def __init__(self, calls: Stack, activity: str, callee: str = "", node: int | None = None):
        self.calls, self.activity, self.callee = calls, activity, callee
        self.node = node  # The number of the calls, if that is known.

    def users_call(self) -> Call | None:
        return next((c for c in reversed(self.calls) if owner_of(c[0].co_filename) == USER), None)

    def place(self) -> Json:
        """The user's innermost line, and what that line has called."""
        kind = _PUBLIC.get(self.activity, self.activity)
        if (call := self.users_call()) is None:
            name = self.calls[-1][0].co_name if self.calls else ""
            return {"function": text.clean(name), "kind": kind}
        under = self.calls[len(self.calls) - self.calls[::-1].index(call) :]
        inside = _as_module_and_function(under[0][0]) if under else self.callee
        source = text.source(call[0].co_filename, bytecode.at(*call).line)
        fields = {"function": text.clean(call[0].co_name), "source": source, "kind": kind}
        return {**fields, "inside": text.clean(inside)} if inside else fields


class Paths:
    """`sites` may be written on any thread. The rest is for whoever holds the recorder's lock."""

    def __init__(self, facts: Facts):
        # A program is called from C, so only its launches reveal what a line calls.
        self.sites: dict[tuple[int, int], tuple[str, CodeType]] = {}
        self.root: CodeType | None = None  # What calls it is no part of a path.
        self._facts = facts
        self._files: dict[str, int] = {}
        self._nodes: dict[tuple[object, ...], int] = {}
        self._recent: dict[tuple[object, ...], tuple[Stack, Doing]] = {}

    def note_site(self, call: Call, activity: str) -> None:
        if len(self.sites) < MOST_SITES:
            self.sites[id(call[0]), call[1]] = activity, call[0]

    def read_again(self, stack: Stack, may_fetch: bool) -> Doing:
        """As `read`, and numbered. A loop is seen at the same few places again and again."""
        learnt = len(self.sites), owners.own_package_count()
        key = id(stack[0][0]), stack[0][1], len(stack), may_fetch, learnt
        seen, doing = self._recent.get(key) or (None, None)
        if doing is None or seen != stack:
            if len(self._recent) >= MOST_RECENT:
                self._recent.clear()
            doing = self.read(stack, may_fetch)
            doing.node = self.number_calls(doing.calls)
            self._recent[key] = stack, doing
        return Doing(doing.calls, doing.activity, doing.callee, doing.node)

    def read(self, stack: Stack, may_fetch: bool = True) -> Doing:
        """Without `may_fetch`, the thread is known not to be waiting for a result."""
        calls: Stack = []
        last_owner, in_a_row, activity = USER, 0, HOST
        for call in reversed(self._from_root(stack)):
            name, file = call[0].co_name, call[0].co_filename
            owner = owners.owner_of_function(file, name)
            if owner == owners.PATHPROF or name == _JAXS_WRAPPER:
                continue
            if file.startswith("<frozen importlib"):
                return Doing(calls, IMPORT, _imported(stack))
            if owner == JAX and name in _COMPILING:
                return Doing(calls, COMPILE)
            in_a_row = in_a_row + 1 if owner == last_owner else 1
            if owner != JAX:
                activity, site = HOST, call
            else:
                activity = _activity_in_jax(call[0], activity if in_a_row > 1 else None)
            most = 1 if owner == JAX else LIBRARY_FRAMES
            if (owner == USER or in_a_row <= most) and len(calls) < MOST_FRAMES:
                calls.append(call)
            last_owner = owner
        if not calls:
            return Doing(calls, HOST)
        if activity in (HOST, OP, DISPATCH) and owner_of(calls[0][0].co_filename) != JAX:
            activity = self.sites.get((id(site[0]), site[1]), (activity,))[0]
        callee = bytecode.at(*stack[0]).callee or ""
        if callee == "block_until_ready" or (callee in ("asarray", "array") and may_fetch):
            activity = DEVICE if activity == HOST or callee[0] == "b" else activity
        elif self.is_waiting(stack[0]):
            activity = WAIT if activity == HOST else activity
        return Doing(calls, activity, callee if stack[0] == calls[-1] or callee == "sleep" else "")

    def _from_root(self, stack: Stack) -> Stack:
        """In a notebook, the kernel's loops lie around each cell."""
        for at, (code, _) in enumerate(stack if self.root or "IPython" in sys.modules else ()):
            if code is self.root:
                return stack[: at + 1]
            if code.co_name == "run_code" and code.co_filename.endswith("interactiveshell.py"):
                return stack[:at]
        return stack

    def is_launching(self, stack: Stack | None) -> bool:
        """One of the job's programs, rather than an operation of JAX's."""
        site = self.sites.get((id(stack[0][0]), stack[0][1])) if stack else None
        return site is not None and site[0] == DISPATCH

    def is_waiting(self, innermost: Call) -> bool:
        """For a lock, a queue, a future or a child."""
        in_c = bytecode.at(*innermost).callee in _WAITING_IN_C
        return in_c or innermost[0].co_filename.endswith(_WAITING_MODULES)

    def number(self, doing: Doing) -> int:
        node = self.number_calls(doing.calls) if doing.node is None else doing.node
        key = node, doing.activity, doing.callee
        if (leaf := self._nodes.get(key)) is None:
            if len(self._nodes) >= MOST_NODES:
                key = 0, doing.activity, ""
            if (leaf := self._nodes.get(key)) is None:
                leaf = self._nodes[key] = len(self._nodes) + 1
                self._facts.name("do", leaf, key[0], key[1], text.clean(key[2]))
        return leaf

    def number_calls(self, calls: Stack) -> int:
        node, name = 0, ""
        for code, offset in calls:
            instruction, is_users = bytecode.at(code, offset), owner_of(code.co_filename) == USER
            line = instruction.line if is_users or instruction.loop else code.co_firstlineno
            if code.co_name not in _COMPREHENSIONS:  # Those go by the function that they are in.
                name = getattr(code, "co_qualname", code.co_name)
            key = node, code.co_filename, code.co_name, line
            if (known := self._nodes.get(key)) is not None:
                node = known
            elif len(self._nodes) < (MOST_NODES if is_users else MOST_LIBRARY_NODES):
                parent, node = node, len(self._nodes) + 1
                self._nodes[key] = node
                file = self._number_file(code.co_filename)
                about = instruction.loop, text.clean(name), int(bool(code.co_flags & _GENERATOR))
                self._facts.name("at", node, parent, file, line, *about)
        return node

    def _number_file(self, file: str) -> int:
        if file not in self._files:
            number = self._files[file] = len(self._files) + 1
            package = text.clean(package_of(file))
            self._facts.name("file", number, owner_of(file), package, text.path(file))
        return self._files[file]


def _activity_in_jax(code: CodeType, so_far: str | None) -> str:
    """`so_far` is None in the frame that entered JAX."""
    if code.co_name in _FETCHING:
        return DEVICE
    if code.co_name == "_init_backend":
        return BACKEND
    if code.co_name == "initialize" and code.co_filename.endswith("distributed.py"):
        return JOIN
    if code.co_name in _LAUNCHING and so_far in (None, HOST):
        return DISPATCH
    if so_far in (None, HOST) and (
        code.co_name in _TRANSFORMS or any(part in code.co_filename for part in _OPERATIONS)
    ):
        return OP
    return so_far or HOST


def _imported(stack: Stack) -> str:
    """The first installed package among those that are being imported."""
    modules = (code for code, _ in reversed(stack) if code.co_name == "<module>")
    files = (code.co_filename for code in modules if owner_of(code.co_filename) != USER)
    return next(filter(None, map(package_of, files)), "")


def _as_module_and_function(code: CodeType) -> str:
    file = "jax" if owner_of(code.co_filename) == JAX else code.co_filename
    module = file.removesuffix("/__init__.py").rpartition("/")[2].removesuffix(".py")
    return f"{module}.{code.co_name}"
