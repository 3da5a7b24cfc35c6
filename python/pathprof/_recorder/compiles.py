"""Notes each compilation: its function and call, how large its program is, and why it came."""

import collections
import inspect
import sys
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from .._guest.faults import ignoring
from .._job import jax_api
from .._job.facts import Facts, line
from . import frames, launches, signatures, text
from .frames import Stack
from .jaxprs import Jaxpr
from .paths import Paths
from .signatures import Signature

MOST_FUNCTIONS, MOST_SIGNATURES = 256, 8
STUDIED_SECONDS = 0.5  # A compilation that took so long is worth a look at its program.
EPOCH_SECONDS = 1e9  # The event at a stage's start holds the time, and that at its end a duration.

_TRACING = "/jax/core/compile/jaxpr_trace_duration"
_STAGES = (_TRACING, "/jax/core/compile/jaxpr_to_mlir_module_duration", jax_api.COMPILED)
_CACHE = {
    "/jax/compilation_cache/compile_requests_use_cache": "miss",
    "/jax/compilation_cache/cache_hits": "hit",
}


@dataclass
class _Progress:
    """Of one thread's compilation. The stages of the functions that it calls lie within its own."""

    depth: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    cache: str = "off"


@dataclass
class _History:
    """Of one function, whichever object it is this time."""

    count: int = 0
    function: Callable[[], object] = lambda: None
    clearings: int = 0
    signatures: list[Signature] = field(default_factory=list)


class Compiles:
    """`on_event` runs on the thread that compiles."""

    def __init__(self, facts: Facts, paths: Paths):
        self._under_way: dict[int, tuple[str, float]] = {}  # By thread: a function, and since when.
        self._facts, self._paths = facts, paths
        self._threads: dict[int, _Progress] = {}
        self._histories: dict[Hashable, _History] = {}
        self._clearings = 0
        self._stages: collections.deque[tuple[int, float, float]] = collections.deque(maxlen=64)
        self._new: collections.deque[tuple[str, float, Stack, list[object]]]
        self._new = collections.deque(maxlen=1024)

    def on_event(self, event: str, value: Any, details: dict[str, Any]) -> None:
        if event not in _STAGES and event not in _CACHE:
            return
        thread, name = threading.get_ident(), launches.plain_name(str(details.get("fun_name", "")))
        progress = self._threads.setdefault(thread, _Progress())
        if event in _CACHE:
            has_cache = jax_api.find("jax", "config.jax_compilation_cache_dir")
            progress.cache = _CACHE[event] if has_cache else "off"
        elif value > EPOCH_SECONDS:
            progress.depth += 1
            self._under_way.setdefault(thread, (name, time.monotonic()))
        elif progress.depth > 1:
            progress.depth -= 1
        else:
            progress.depth, progress.seconds[event] = 0, value
            self._under_way.pop(thread, None)
            self._stages.append((thread, time.monotonic() - value, time.monotonic()))
            if event == jax_api.COMPILED:
                self._note(sys._getframe(), name, self._threads.pop(thread))

    def function_on(self, thread: int) -> str:
        return self._under_way.get(thread, ("",))[0]

    def ran_at(self, thread: int, moment: float) -> bool:
        """Tracing holds the GIL, so a short one may end or begin while a glance waits."""
        if (now := self._under_way.get(thread)) and now[1] <= moment:
            return True
        for its, began, ended in reversed(list(self._stages)):
            if ended < moment or (its == thread and began <= moment):
                return ended >= moment
        return False

    def clearing(self, what: str) -> Callable[..., None]:
        def on_clearing(*_: object) -> None:
            self._clearings += what == "caches"
            self._new.append(("cleared", time.monotonic(), _stack(sys._getframe()), [what]))

        return on_clearing

    def take_lines(self) -> Iterator[str]:
        for _ in range(len(self._new)):
            kind, at, stack, fields = self._new.popleft()
            path = self._paths.number_calls(self._paths.read(stack).calls)
            yield line(kind, self._facts.ms(at), path, *fields)

    def _note(self, frame: FrameType, name: str, progress: _Progress) -> None:
        in_jax, caller = launches.frames_in_jax(frame)
        function = launches.called_function(in_jax)
        is_ahead = "compile" in in_jax and in_jax["compile"].f_code.co_filename.endswith(
            "stages.py"
        )
        is_eager = launches.is_eager(function) or (function is None and not is_ahead)
        name = launches.name_of(function) or name
        nth, cause, detail, program = 0, "", "", (0, "", "", 0)
        seconds = sum(progress.seconds.values())
        with ignoring(Exception):
            if not is_eager:
                nth, cause, detail = self._explain(name, function, in_jax, caller)
            if seconds >= STUDIED_SECONDS or not is_eager:
                jaxpr = Jaxpr(frame)
                program = jaxpr.unrolled_loop() if seconds >= STUDIED_SECONDS else program
                if largest := jaxpr.largest_array():
                    about = [text.clean(name), *largest]
                    self._new.append(("large", time.monotonic(), [], about))
        times = text.ms(seconds), text.ms(progress.seconds.get(_TRACING, 0))
        fields = [text.clean(name), int(is_eager), *times, progress.cache, nth, cause]
        fields += [text.clean(detail, text.SENTENCE_BYTES), *program]
        self._new.append(("compile", time.monotonic(), _stack(frame), fields))

    def _explain(
        self, name: str, function: Any, in_jax: dict[str, FrameType], caller: FrameType | None
    ) -> tuple[int, str, str]:
        """Which compilation of that function this is, and how it differs from the nearest one."""
        call = signatures.find_call(function, in_jax, caller)
        is_jaxs = str(getattr(function, "__module__", "")).startswith("jax.")
        site = caller and (caller.f_code.co_filename, caller.f_lineno)
        key = name, site if is_jaxs or not call else _definition(call.function)
        history = self._histories.pop(key, None) or _History(clearings=self._clearings)
        if len(self._histories) >= MOST_FUNCTIONS:
            self._histories.pop(next(iter(self._histories)), None)
        self._histories[key] = history
        history.count += 1
        cause = detail = ""
        if call and history.signatures:
            cause, detail = call.explain(history.signatures)
        if is_jaxs and cause == "structure":  # Its function has closed over those arguments.
            cause = detail = ""
        if history.count > 1 and not cause:
            is_new = is_jaxs or (call and history.function() is not call.function)
            cause = (
                "cleared" if history.clearings < self._clearings else "function" if is_new else ""
            )
        history.clearings = self._clearings
        if call:
            history.signatures = [call.signature, *history.signatures[: MOST_SIGNATURES - 1]]
            with ignoring(TypeError):
                history.function = weakref.ref(call.function)
        return history.count, cause, detail


def _stack(frame: FrameType) -> Stack:
    return [] if frames.hazard() else frames.stack_of(frame)


def _definition(function: Any) -> tuple[str, int] | None:
    """Tells two functions of one name apart, and not a function from its next closure."""
    while hasattr(function, "func"):
        function = function.func
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code and (code.co_filename, code.co_firstlineno)
