"""What is in a process from the moment that it is attached. All else waits until JAX is there."""

import os

from .._guest.imports import after_import, apart_from_the_job
from . import root, spawning
from .arguments import Arguments

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

    from .process import Process


class Attachment:
    """A forked child inherits it, and is then neither the root nor insisted on."""

    def __init__(self, arguments: Arguments):
        self.arguments = arguments
        self.family_file: int | None = None
        self._root_pid = self._insisting_pid = 0
        self._process: Process | None = None

    @property
    def is_root(self) -> bool:
        return self._root_pid == os.getpid()

    @property
    def insists(self) -> bool:
        return self._insisting_pid == os.getpid()

    def install(self, is_root: bool, may_wait: bool) -> None:
        if is_root:
            self._root_pid = os.getpid()
            self.family_file = root.become(self.arguments.target_name)
        after_import(
            {
                "jax": self._hook_jax,
                "pathwaysutils.profiling": self._hook_profiling,
                "pathwaysutils.experimental.profiling": self._hook_profiling,
                "multiprocessing.spawn": lambda spawn: spawning.patch(spawn, self.arguments),
            },
            may_wait,
        )

    def insist(self, arguments: Arguments) -> None:
        """The job says that this process is one to trace, which only a child needs telling."""
        if not self.is_root:
            self.arguments, self._insisting_pid = arguments.over(self.arguments), os.getpid()
            if self._process:
                self._process.insist()

    def _hook_jax(self, jax: "ModuleType") -> None:
        with apart_from_the_job():
            from .process import Process
        self._process = Process(self)
        self._process.install(jax)

    def _hook_profiling(self, module: "ModuleType") -> None:
        if self._process:  # pathwaysutils has imported JAX.
            self._process.hook_profiling(module)
