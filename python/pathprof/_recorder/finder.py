"""Finds the steps of a job that marks none: they are the launches of its main program.

That is the one, of those that keep being launched, whose results are largest. A training step
returns the model, and a decoding step its cache, while a metric or a batch is small.
"""

import collections
import math
import sys
import threading
import time
from types import CodeType, FrameType
from typing import Any

from .._errors import Json
from .._job.step_log import FOUND, StepLog
from . import bytecode, frames, launches, places, text
from .frames import Call, Stack
from .owners import Owner, owner_of
from .places import Places

MAX_PROGRAMS = 256
LEAST_LAUNCHES = 4
LEAST_SECONDS, LEAST_EAGER_SECONDS = 0.3, 3  # How long launches must keep coming to be steps.
SIMILAR_SIZE = 1.5
RAREST = 100  # A program that runs so much less often than another of the job's is no step.
LEAST_SILENCE_SECONDS = 10

Key = tuple[str, int, int]  # A program's name, and the site of its launch.


class Program:
    """As launched from one place."""

    def __init__(self, name: str, stack: Stack):
        self.name, self.place = name, places.users_line(stack)
        self.times: collections.deque[float] = collections.deque(maxlen=64)
        self.began = time.monotonic()
        self.is_eager: bool | None = None  # Unknown until it is launched from C++.
        self.thread = threading.get_ident()
        self.size: int | None = None
        self._callers = [call for call in stack if owner_of(call[0].co_filename) is Owner.USER]
        self._loops: list[tuple[CodeType, range]] | None = None

    def period(self, now: float) -> float:
        return (now - self.times[0]) / len(self.times)

    @property
    def lasted(self) -> float:
        return self.times[-1] - self.began

    def recurs(self, now: float) -> bool:
        if len(self.times) < LEAST_LAUNCHES or self.lasted < LEAST_SECONDS:
            return False
        return now - self.times[-1] <= min(self.lasted, max(3 * self.period(now), 1))

    def is_over(self, stack: Stack) -> bool:
        """Whether the stack has left every loop of the user's from which this was launched."""
        if len(stack) >= frames.MAX_DEPTH:
            return False  # Its outer frames are unknown.
        if self._loops is None:
            loops = ((code, bytecode.loop_around(code, at)) for code, at in self._callers)
            self._loops = [(code, lines) for code, lines in loops if lines]
        return bool(self._loops) and not any(
            call[0] is code and places.line_of(call) in lines
            for call in stack
            for code, lines in self._loops
        )


class Finder:
    """`on_launch` runs on the job's threads, and the rest on the recorder's."""

    def __init__(self, steps: StepLog, known_places: Places):
        self.chosen: Program | None = None
        self._steps, self._places = steps, known_places
        self._programs: dict[Key, Program] = {}

    def on_launch(self, name: str, function: Any, caller: FrameType, results: Any) -> None:
        # The usual launch is of a known program, straight from the user's frame.
        program = self._programs.get((name, id(caller.f_code), caller.f_lasti))
        if program is None or program.size is None:
            program = self._search(name, function, caller, results)
        if program is not None:
            program.times.append(time.monotonic())
            if program is self.chosen:
                self._steps.mark(FOUND)

    def to_json(self) -> Json:
        if not (chosen := self.chosen):
            return {}
        at = chosen.place.where().get("source")
        return {"function": text.clean(chosen.name), **({"at": at} if at else {})}

    def review(self, now: float) -> None:
        """Chooses the main program, or a better one."""
        programs, chosen = dict(self._programs), self.chosen
        if len(programs) > MAX_PROGRAMS * 3 // 4:
            self._forget_some(programs)
        rivals = [program for program in programs.values() if program.recurs(now)]
        # JAX's own operations become rivals together, or the first to compile would win.
        if all(rival.is_eager and rival.lasted < LEAST_EAGER_SECONDS for rival in rivals):
            return
        if chosen and chosen not in rivals:
            silence = now - chosen.times[-1]
            if silence < max(chosen.lasted, LEAST_SILENCE_SECONDS):
                return  # An evaluation, most likely.
        if (best := _main_program(rivals, chosen, now)) is not chosen:
            self.chosen = best
            self._steps.restart(FOUND, list(best.times), best.thread)

    def check_loop(self, thread: int) -> None:
        """For an overdue step. After the loop's end, as after a loop of start-up, none is due."""
        stack = frames.of_thread(thread)
        if self.chosen and (stack is None or self.chosen.is_over(stack)):
            self.give_up()

    def give_up(self) -> None:
        if self.chosen:
            self.chosen, self._programs = None, {}
            self._steps.withdraw(FOUND)

    def _search(self, name: str, function: Any, caller: FrameType, results: Any) -> Program | None:
        """None if it is a new one and there is no room."""
        call = places.outside_jax(caller)
        key = launches.plain_name(name), id(call[0]), call[1]
        if (program := self._programs.get(key)) is None:
            if len(self._programs) >= MAX_PROGRAMS:
                return None
            name = key[0] or bytecode.callee(*call) or "a program compiled ahead of time"
            program = self._programs[key] = Program(name, frames.stack_of(caller))
        if program.size is None:
            self._learn(program, call, function, results)
        return program

    def _learn(self, program: Program, call: Call, function: Any, results: Any) -> None:
        if not program.times:
            return  # Many run only once, and the first run does not show whose program it is.
        program.size, program.is_eager = 0, launches.is_jaxs_own(function)
        if not program.is_eager:
            self._places.note_launch(call)
            leaves = sys.modules["jax"].tree_util.tree_leaves(results)
            program.size = sum(getattr(leaf, "nbytes", 0) for leaf in leaves)

    def _forget_some(self, programs: dict[Key, Program]) -> None:
        def worth(key: Key) -> tuple[bool, bool, float]:
            program = programs[key]
            last = program.times[-1] if program.times else math.inf
            return program is self.chosen, program.is_eager is False, last

        for key in sorted(programs, key=worth)[: MAX_PROGRAMS // 4]:
            self._programs.pop(key, None)


def _main_program(rivals: list[Program], chosen: Program | None, now: float) -> Program:
    """The one already chosen stays unless another is clearly better."""
    if compiled := [program for program in rivals if not program.is_eager]:
        quickest = min(program.period(now) for program in compiled)
        frequent = [program for program in compiled if program.period(now) <= RAREST * quickest]
        largest = max(program.size or 0 for program in frequent)
        large = [program for program in frequent if (program.size or 0) * SIMILAR_SIZE >= largest]
        best = min(large, key=lambda program: program.period(now))
        is_as_good = chosen in large and chosen.period(now) <= 2 * best.period(now)
        return chosen if chosen and is_as_good else best
    # Without jit, an operation may run once for each layer. The rarest runs once for each step.
    if chosen in rivals:
        return chosen
    return max(rivals, key=lambda program: program.period(now))
