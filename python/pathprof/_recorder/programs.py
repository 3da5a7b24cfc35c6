"""Counts the launches of each program, and keeps weak hold of the newest results.

A *program* here is a compiled function as it is called from one place. JAX's own operations, run
outside `jit`, are counted together.
"""

import sys
import threading
import time
import weakref
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from .._job import facts as numbers
from .._job import jax_api
from .._job.facts import Facts, line
from .._job.step_log import FOUND, Mark, StepLog
from . import bytecode, devices, frames, launches, text
from .backlog import Backlog
from .frames import Stack
from .lengths import Length
from .owners import JAX, USER, owner_of
from .paths import DISPATCH, OP, Paths
from .samples import BUSY, IDLE, UNKNOWN

MOST_PROGRAMS, MOST_KEYS, MOST_DEFINITIONS = 1024, 8192, 8
FEW_LEAVES = 128  # Of more results, only the smallest part is looked into at each launch.
MAX_RATE = 15_000  # Launches a second. Hearing so many takes about 3% of the loop's time.
BUSY_SECONDS, REST_SECONDS = 2, 20  # After BUSY_SECONDS over that rate, listening stops for a rest.
RETELL_SECONDS = 60  # A service that has restarted learns the counts even if nothing is launched.

TOO_MANY = (
    f"The job launches over {MAX_RATE} programs a second, and counting them would slow it. "
    "Call pathprof.step() in its loop."
)


class Program:
    """With the kind "loop" it is a call in a loop of the user's, which launches only operations."""

    def __init__(self, number: int, kind: str, name: str, code: CodeType | None):
        self.number, self.kind, self.name = number, kind, name
        self.count, self.last, self.first, self.thread = 0, 0.0, 0.0, 0
        self.size = self.leaves = self.definitions = 0
        self.carries = False  # Whether it is given its own earlier results, as a training step is.
        self.part: int | None = None  # Of its results, the one to look into.
        self.largest: weakref.ref[Any] | None = None
        self.length = Length()
        self.stack: Stack = []
        self.function: CodeType | None = None
        self.defined: tuple[object, ...] = ()
        self._code = code  # Held so that no other code gets its id.


class Programs:
    """`_on_launch` and what it calls run on the job's threads, and the rest on the agent's."""

    def __init__(self, facts: Facts, paths: Paths, steps: StepLog):
        self.backlog = Backlog[Program]()
        self.launched_at = 0.0
        self._facts, self._paths, self._steps = facts, paths, steps
        self._launches = launches.Launches(self._on_launch)
        self._array, tree_util = devices.ARRAY, sys.modules["jax"].tree_util
        in_c = jax_api.find("jax._src.tree_util", "default_registry.flatten")
        self._flatten = in_c or tree_util.tree_flatten
        self._eager = Program(numbers.EAGER, "eager", "", None)
        self._all = {numbers.EAGER: self._eager}
        self._known: dict[tuple[str, int, int], Program] = {}  # By name and site of launch.
        self._fresh: dict[int, Program] = {}  # Launched since the last glance.
        self._changed: dict[int, Program] = {}
        self._newest_eager: devices.Results = ()
        self._step: Program | None = None
        self._newest: Program | None = None
        self._counts_loops = True
        self._heard = 0
        self._reviewed_at = self._calm_at = self._retold_at = time.monotonic()
        self._rests_until = 0.0

    def install(self) -> None:
        self._launches.listen(True)

    def uninstall(self) -> None:
        self._launches.listen(False)

    def obstacle(self) -> str | None:
        return self._launches.obstacle()

    def excuse(self) -> str:
        return TOO_MANY if self._rests_until and not self._steps.is_marked_by_job() else ""

    def ask_devices(self, late: float) -> tuple[int, int, bool]:
        """Their state `late` seconds ago, the program that they were running or 0, and whether it
        may be another that is queued with that one.
        """
        if not self.backlog.may_ask or not self._launches.is_listening:
            return (IDLE if not self.launched_at and not self._eager.count else UNKNOWN), 0, False
        state, candidates = self.backlog.ask()
        newest = self._newest
        age = time.monotonic() - self.launched_at
        if late and newest and newest.length.ended_meanwhile(state, age, late):
            return BUSY, newest.number, False
        if state == BUSY:
            likeliest = max(candidates, key=lambda it: (it is self._step, it.carries, it.count))
            return BUSY, likeliest.number, len(candidates) > 1
        eager = devices.state_of(self._newest_eager)
        if eager == BUSY:
            return BUSY, numbers.EAGER if state == IDLE else 0, False
        # An operation whose result was dropped has been read, or is too small to matter.
        is_last = self._eager.last > self.launched_at and eager == IDLE
        return (IDLE if is_last else state), 0, False

    def take_marks(self) -> list[Mark]:
        fresh = [self._fresh.popitem()[1] for _ in range(len(self._fresh))]
        return [(program.number, program.count, program.last) for program in fresh]

    def review(self, now: float) -> Iterator[str]:
        while self._changed:
            self._define(self._changed.popitem()[1])
        self._follow_the_service()
        self._counts_loops = now > self.launched_at + 1 and not (self._step and self._step.leaves)
        if now > self._retold_at + RETELL_SECONDS:
            self._retold_at = now
            self._fresh.update({p.number: p for p in list(self._all.values()) if p.count > 3})
        yield from self._rest_if_too_busy(now)

    def _define(self, program: Program) -> None:
        path = self._paths.number_calls(self._paths.read(program.stack).calls)
        fields = path, program.size, program.leaves, int(program.carries)
        if fields != program.defined and program.definitions < MOST_DEFINITIONS:
            program.defined, program.definitions = fields, program.definitions + 1
            name, first = text.clean(program.name), self._facts.ms(program.first)
            code, at = program.function, ""
            if code and owner_of(code.co_filename) == USER:
                at = text.source(code.co_filename, code.co_firstlineno)
            self._facts.name("program", program.number, program.kind, name, first, *fields, at)

    def _follow_the_service(self) -> None:
        """It chooses the program whose launches are the steps, which a trace then counts."""
        step = self._all.get(self._facts.told_step or 0)
        if step is not self._step:
            self._step = step
            self._steps.withdraw(FOUND)
            if step:
                self._steps.restart(FOUND, step.thread)

    def _rest_if_too_busy(self, now: float) -> Iterator[str]:
        before, self._heard = self._heard, sum(p.count for p in list(self._all.values()))
        if self._heard - before <= MAX_RATE * (now - self._reviewed_at) or self._steps.is_awaited:
            self._calm_at = now
        if not self._launches.is_listening and self._rests_until:
            yield line("deaf", self._facts.ms(self._reviewed_at), self._facts.ms(now))
            self._launches.listen(now >= self._rests_until or self._steps.is_awaited)
        elif now - self._calm_at >= BUSY_SECONDS:
            self._rests_until = now + REST_SECONDS
            self._launches.listen(False)
        self._reviewed_at = now

    def _on_launch(self, function: Any, caller: FrameType, args: Any, results: Any) -> None:
        # The usual launch is from a known place outside JAX.
        key = getattr(function, "__name__", ""), id(caller.f_code), caller.f_lasti
        program = self._known.get(key) or self._identify(key, function, caller)
        if program is self._eager:
            result = results[0] if type(results) in (list, tuple) and results else results
            self._newest_eager = (weakref.ref(result),) if type(result) is self._array else ()
            self._count(program)
            if self._counts_loops:
                self._count_loop(caller)
            return
        if self._count(program):
            self._study(program, caller, args, results)
        self.launched_at, self._counts_loops = program.last, False
        leaves = self._flatten(results if program.part is None else results[program.part])[0]
        ends: devices.Results
        if leaves and type(leaves[0]) is type(leaves[-1]) is self._array:
            ends = weakref.ref(leaves[-1]), weakref.ref(leaves[0])
        else:
            ends = [weakref.ref(it) for it in leaves[-1:] + leaves[:1] if type(it) is self._array]
        self._newest = program
        self.backlog.add(program, ends, self._step is program or not self._step)
        if program.length.wants_timing and self.backlog.may_ask:
            program.length.time(program.count, program.last, ends)

    def _count(self, program: Program) -> bool:
        """Returns whether it is time to look at the program again."""
        count = program.count = program.count + 1
        program.last = time.monotonic()
        self._fresh[program.number] = program
        if program is self._step:
            self._steps.mark(FOUND)
        return count < 6 or count & (count - 1) == 0

    def _identify(self, key: tuple[str, int, int], function: Any, caller: FrameType) -> Program:
        is_direct = owner_of(caller.f_code.co_filename) != JAX
        if launches.is_eager(function) and not hasattr(function, "xla_executable"):
            if len(self._known) < MOST_KEYS:
                self._known[key] = self._eager
                self._paths.note_site((caller.f_code, caller.f_lasti), OP)
            return self._eager
        in_jax, outside = launches.frames_in_jax(caller)
        alias = outside and (f"<under JAX>{key[0]}", id(outside.f_code), outside.f_lasti)
        if alias and key[0] and alias in self._known:
            return self._known[alias]
        called = launches.called_function(in_jax) or function
        is_compiled_ahead = (
            caller.f_code.co_filename.endswith("stages.py") or "aot_cache_miss" in in_jax
        )
        is_transformed = not is_direct and not launches.name_of(called) and not is_compiled_ahead
        if not outside or is_transformed or (called is not function and launches.is_eager(called)):
            return self._eager
        call = outside.f_code, outside.f_lasti
        name = "" if is_compiled_ahead else launches.name_of(called)
        program = self._find((name, id(call[0]), call[1]), "jit", call)
        program.function = program.function or launches.code_of(called)
        self._paths.note_site(call, DISPATCH)
        if program is not self._eager and alias:
            self._known[key if is_direct else alias] = program
        return program

    def _find(self, key: tuple[str, int, int], kind: str, call: frames.Call) -> Program:
        if (program := self._known.get(key)) is None:
            if len(self._all) >= MOST_PROGRAMS:
                return self._eager
            name = key[0].removeprefix("<loop>") or bytecode.at(*call).callee or "a program"
            program = self._known[key] = Program(
                len(self._all) + numbers.EAGER, kind, name, call[0]
            )
            self._all[program.number] = program
        return program

    def _study(self, program: Program, caller: FrameType, args: Any, results: Any) -> None:
        self._note_place(program, caller)
        arrays = [leaf for leaf in self._flatten(results)[0] if type(leaf) is self._array]
        if not program.carries and program.largest and (earlier := program.largest()) is not None:
            program.carries = any(leaf is earlier for leaf in self._flatten(args)[0])
        sizes = [array.aval.size * array.aval.dtype.itemsize for array in arrays]
        program.size, program.leaves = sum(sizes), max(len(arrays), 1)
        program.largest = weakref.ref(arrays[sizes.index(max(sizes))]) if arrays else None
        if len(arrays) > FEW_LEAVES and type(results) is tuple:
            counts = [len(self._flatten(part)[0]) or len(arrays) for part in results]
            program.part = counts.index(min(counts))

    def _note_place(self, program: Program, caller: FrameType) -> None:
        program.first = program.first or program.last
        program.thread = threading.get_ident()
        program.stack = [] if frames.hazard() else frames.stack_of(caller)
        self._changed[program.number] = program

    def _count_loop(self, frame: FrameType | None) -> None:
        """A loop without `jit` has its steps too: the calls that its outermost `for` makes."""
        path = []
        while frame:
            path.append(frame)
            frame = None if frame.f_code is self._paths.root else frame.f_back
        is_in_users = False
        while path:
            frame = path.pop()
            was_in_users, is_in_users = is_in_users, owner_of(frame.f_code.co_filename) == USER
            if is_in_users and bytecode.at(frame.f_code, frame.f_lasti).loop:
                self._count_call(frame, path[-1] if path else None)
                return
            if was_in_users and not is_in_users:
                return

    def _count_call(self, loop: FrameType, callee: FrameType | None) -> None:
        """A callee's frame is stamped, so that its next operation is not counted as a call."""
        call = loop.f_code, loop.f_lasti
        program = self._find(("<loop>", id(call[0]), call[1]), "loop", call)
        if program is self._eager or sys.gettrace():
            return
        program.size += 1
        if callee is None or callee.f_trace is None:
            if callee:
                callee.f_trace = _stamp
            if self._count(program):
                self._note_place(program, loop)


def _stamp(*_: object) -> None:
    """As a frame's tracer, it does nothing."""
