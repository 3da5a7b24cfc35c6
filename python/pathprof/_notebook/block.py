"""Records a block of code into a file, with a recorder of its own that leaves nothing behind."""

import contextlib
import os
import threading
import time
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from .._agent import calls
from .._guest import hooks
from .._guest.faults import contained
from .._guest.imports import after_import
from .._job import jax_api
from .._job.facts import Facts, line
from .._job.step_log import CALL, StepLog
from .._recorder.recorder import Recorder

STALL_AFTER_MS = 60_000


class _FactsInFile(Facts):
    """They begin with the block, and however long that runs, none is dropped."""

    def __init__(self, path: Path):
        super().__init__()
        self.began = time.monotonic()
        self._pid, self._path = os.getpid(), path
        self.write("pathprof recording 1\n", line("run", "", "block", STALL_AFTER_MS))
        self.write(line("host", self.agent, "this process", _now_ms()))

    def add_chunk(self, from_ms: int, lines: list[str]) -> None:
        names, self._names = self._names, []
        self.write(*names, line("t", self._serial, from_ms), *lines)
        self._serial += 1

    def write(self, *lines: str) -> None:
        if os.getpid() == self._pid:  # A forked child may leave the block too.
            with self._path.open("a", encoding="utf-8", errors="replace") as file:
                file.writelines(lines)


class Block:
    """It begins when it is made. Frames that called `root` are left out."""

    def __init__(self, path: Path, root: CodeType):
        self._facts, self._steps = _FactsInFile(path), StepLog()
        self._recorder = Recorder(self._facts, is_eager=True, block_on=threading.get_ident())
        self._recorder.paths.root = root
        self._undo, self._is_over = contextlib.ExitStack(), False
        after_import({"jax": self._join_jax}, may_wait=True)
        self._recorder.start()

    def end(self, error: BaseException | None) -> None:
        self._is_over = True
        with self._undo:
            self._recorder.finish(error)
        self._facts.write(line("seen", _now_ms(), "left", -1), line("end", _now_ms()))

    def _join_jax(self, jax: ModuleType) -> None:
        if self._is_over:
            return
        with contained("start the recorder"):
            from .._recorder.jax_side import JaxSide

            side = JaxSide(self._facts, self._recorder.paths, self._steps)
            self._undo.callback(side.uninstall)
            side.install()
            if jax_api.backends_ready():
                side.note_backends()
            self._recorder.jax = side
            self._hear_markers(jax.profiler.StepTraceAnnotation)
            calls.step_hooks.append(on_step := hooks.guarded(self._on_step))
            self._undo.callback(calls.step_hooks.remove, on_step)

    def _hear_markers(self, marker: Any) -> None:
        original = vars(marker)["__init__"]
        marker.__init__ = hook = hooks.method(hooks.after(marker.__init__, self._on_marker))

        def restore() -> None:
            if vars(marker)["__init__"] is hook:
                marker.__init__ = original

        self._undo.callback(restore)

    def _on_marker(self, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        name = args[1] if len(args) > 1 else kwargs["name"]
        self._steps.note_marker(args[0], name, kwargs.get("step_num"))

    def _on_step(self) -> None:
        if self._steps.source is CALL or not jax_api.is_tracing_function():
            self._steps.mark(CALL)


def _now_ms() -> int:
    return round(time.time() * 1000)
