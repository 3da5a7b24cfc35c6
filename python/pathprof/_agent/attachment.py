"""What is in a process from the moment that it is attached. That is the recorder, if this
process may be the job. All else waits until JAX is there.
"""

import os

from .._guest.faults import contained
from .._guest.imports import after_import, apart_from_the_job
from . import root, spawning
from .arguments import Arguments

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

    from .._recorder.recorder import Recorder
    from .herald import Herald
    from .process import Process

_UNDER_RUN = "PATHPROF_UNDER_RUN"  # `pathprof run` sets it.


class Attachment:
    """A forked child inherits it, and is then neither the root nor insisted on."""

    def __init__(self, arguments: Arguments):
        self.arguments = arguments
        self.family_file: int | None = None
        self._root_pid = self._insisting_pid = 0
        self.recorder: Recorder | None = None
        self.herald: Herald | None = None
        self._process: Process | None = None

    @property
    def is_root(self) -> bool:
        return self._root_pid == os.getpid()

    @property
    def insists(self) -> bool:
        return self._insisting_pid == os.getpid()

    def install(self, is_root: bool, is_worker: bool, may_wait: bool) -> None:
        """A worker of multiprocessing is recorded only from when it turns out to compute."""
        if is_root:
            self._root_pid = os.getpid()
            self.family_file = root.become(self.arguments.target_name)
        if not is_worker:
            with contained("start the recorder"):
                self.start_recorder(with_herald=True)
        after_import(
            {
                "jax": self._hook_jax,
                "pathwaysutils.profiling": self._hook_profiling,
                "pathwaysutils.experimental.profiling": self._hook_profiling,
                "multiprocessing.spawn": lambda spawn: spawning.patch(spawn, self.arguments),
            },
            may_wait,
        )
        if self._process:
            self._process.hook_imported_names()

    def start_recorder(self, with_herald: bool) -> None:
        if os.environ.get("PATHPROF_RECORDER", "").strip().lower() == "off":
            return
        with apart_from_the_job():
            from .._job.facts import Facts
            from .._recorder.recorder import Recorder
            from .herald import Herald
        self.recorder = Recorder(Facts(), is_eager=_UNDER_RUN in os.environ)
        self.recorder.start()
        if with_herald:
            self.herald = Herald(self.arguments, self.recorder)
            self.herald.start()

    def disown(self) -> None:
        """For a forked child, which has the recorder's hooks and none of the threads."""
        recorder, self.recorder, self.herald = self.recorder, None, None
        if recorder:
            recorder.stop()

    def insist(self, arguments: Arguments) -> None:
        """The job says that this process is one to trace, which only a child needs telling."""
        if not self.is_root:
            self.arguments, self._insisting_pid = arguments.over(self.arguments), os.getpid()
            if self._process:
                self._process.insist()

    def _hook_jax(self, jax: "ModuleType") -> None:
        with apart_from_the_job():
            from .process import Process
        if self.recorder and self.recorder.pid != os.getpid():
            self.disown()
        self._process = Process(self)
        self._process.install(jax)

    def _hook_profiling(self, module: "ModuleType") -> None:
        if self._process:  # pathwaysutils has imported JAX.
            self._process.hook_profiling(module)
