"""Notes each compilation: its function, the line that called it, and what had changed."""

import collections
import functools
import inspect
import sys
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from .._errors import Json
from .._guest.faults import ignoring
from .._job import jax_api
from .._job.step_log import StepLog
from . import frames, launches, places, text
from .owners import Owner, owner_of
from .places import Place, Places
from .signatures import Call, Signature

MAX_FUNCTIONS = 512
MAX_SIGNATURES = 32
MAX_EVENTS = 12  # In one record. A job's start compiles hundreds of small programs.
NEW_FUNCTION = "no argument changed, but the function is a new object each time"

_STAGES = (
    "/jax/core/compile/jaxpr_trace_duration",
    "/jax/core/compile/jaxpr_to_mlir_module_duration",
)


@dataclass
class _Compilation:
    place: Place  # With the compiled function's name, and the line that called it.
    is_eager: bool
    nth: int
    changed: str | None
    step: int
    seconds: float
    ended: float
    count: int = 1

    def to_json(self) -> Json:
        fields = {"type": "compile", **self.place.where(), "count": self.count, "nth": self.nth}
        fields |= {"ms": text.ms(self.seconds), "step": self.step}
        if self.changed:
            fields["changed"] = text.clean(self.changed, text.SENTENCE_BYTES)
        return {**fields, "eager": True} if self.is_eager else fields


class Compiles:
    """`on_event` runs in a listener, on the thread that compiles."""

    def __init__(self, steps: StepLog, known_places: Places):
        self.last_at: float | None = None
        self._steps, self._places = steps, known_places
        self._stages = threading.local()  # The seconds of the stages before the compiler's.
        self._counts: dict[Hashable, int] = {}
        self._signatures: dict[Hashable, tuple[Callable[[], object], Signature]] = {}
        self._new: collections.deque[_Compilation] = collections.deque(maxlen=256)

    def on_event(self, event: str, seconds: float, name: object) -> None:
        if event in _STAGES:
            # An inner function's stage ends first, and the outer one's time then replaces it.
            vars(self._stages)[event] = seconds
        elif event == jax_api.COMPILED:
            self.last_at = time.monotonic()
            seconds += sum(vars(self._stages).pop(stage, 0) for stage in _STAGES)
            self._note(sys._getframe(1), seconds, name)

    def note_seen(self, moment: float) -> None:
        """A sample has caught a compilation that is still going on."""
        self.last_at = max(self.last_at or moment, moment)

    def take_events(self) -> Iterator[tuple[float, Json]]:
        merged: dict[Place, _Compilation] = {}
        for _ in range(len(self._new)):
            latest = self._new.popleft()
            if earlier := merged.get(latest.place):
                latest.count += earlier.count
                latest.seconds += earlier.seconds
            merged[latest.place] = latest
        ranked = sorted(merged.values(), key=lambda c: (c.nth > 1, c.seconds))[-MAX_EVENTS:]
        return ((c.ended, c.to_json()) for c in sorted(ranked, key=lambda c: c.ended))

    def _note(self, frame: FrameType, seconds: float, name: object) -> None:
        miss = _cache_miss(frame)
        variables = miss.f_locals if miss else {}
        function = variables.get("fun")
        is_eager = launches.is_jaxs_own(function)
        name = launches.plain_name(str(name)) if name else _name_of(function)
        place = places.users_line(frames.stack_of(frame))._replace(function=name)
        key = place if is_eager or function is None else (name, _definition(function))
        if miss and not is_eager:
            self._places.note_launch(places.outside_jax(miss))
        nth = _remember(self._counts, key, self._counts.get(key, 0) + 1, MAX_FUNCTIONS)
        changed = None
        if function is not None and (nth > 1 or not is_eager):
            with ignoring(Exception):
                info = variables.get("jit_info")
                call = Call(function, variables["args"], variables["kwargs"], info)
                changed = self._compare(key, function, call)
        self._new.append(
            _Compilation(
                place, is_eager, nth, changed, self._steps.count, seconds, time.monotonic()
            )
        )

    def _compare(self, key: Hashable, function: object, call: Call) -> str | None:
        before = self._signatures.get(key)
        _remember(self._signatures, key, (weakref.ref(function), call.signature), MAX_SIGNATURES)
        if before is None:
            return None
        if changes := call.changes_from(before[1]):
            return "; ".join(changes)
        return NEW_FUNCTION if before[0]() is not function else None


def _remember(table: dict[Hashable, Any], key: Hashable, value: Any, most: int) -> Any:
    """Stores and returns the value. A full table forgets what was stored longest ago."""
    table.pop(key, None)
    if len(table) >= most:
        table.pop(next(iter(table)), None)
    table[key] = value
    return value


def _cache_miss(frame: FrameType | None) -> FrameType | None:
    """The frame in which JAX handles the call that it has no program for, if there was a call."""
    while frame and frame.f_code.co_name != "cache_miss":
        frame = frame.f_back if owner_of(frame.f_code.co_filename) is not Owner.USER else None
    return frame


def _name_of(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", "a program"))


def _definition(function: Any) -> tuple[str, int] | None:
    """Tells two functions of one name apart, and not a function from its next closure."""
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code and (code.co_filename, code.co_firstlineno)
