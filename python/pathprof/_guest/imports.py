"""Our place in the import system: it tells when a module has been imported, and imports our own."""

import _frozen_importlib
import os
import sys
from _frozen_importlib_external import PathFinder
from _imp import is_frozen
from _thread import _count, get_ident

from .faults import contained

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Hook = Callable[[ModuleType], None]

_STANDARD_PATH = [
    os.path.dirname(os.__file__),
    *(entry for entry in sys.path if str(entry).endswith("lib-dynload")),
]

our_threads: dict[int, str] = {}  # The names of those that are running, by their ident.


def count_jobs_other_threads() -> int:
    """Python's, beside the main one."""
    return _count() - len(our_threads)


def after_import(hooks: "dict[str, Hook]", may_wait: bool) -> None:
    """Calls each module's hook once: now if it is loaded, else before its import returns.

    A finder may not wait for another thread's import, which needs the lock that finders run under.
    """
    finder.install()
    for name, hook in hooks.items():
        finder.hooks.setdefault(name, []).append(hook)
        if may_wait:
            vars(_frozen_importlib)["_lock_unlock_module"](name)
        if module := sys.modules.get(name):
            finder.loaded(name, module)


class apart_from_the_job:
    """In this block, a name from the standard library means the standard library's module.

    That holds even if the job has a `queue.py`. What the block loads from there is ours alone, so
    the job's own imports afterwards find what they would have found. But a submodule of a package
    that the job already has is shared: `from urllib import error` would find ours on the package,
    and `import urllib.error` another.

    Another thread of the job's may import the same modules meanwhile, and must never get a second
    copy. So beside one, the block keeps to itself only what the job has its own module for.
    """

    def __enter__(self) -> None:
        finder.install()
        self._is_alone = not count_jobs_other_threads() and get_ident() not in our_threads
        self._jobs = _take_modules(set(filter(_is_shadowed, sys.stdlib_module_names)))
        finder.asked[get_ident()] = set()

    def __exit__(self, *_: object) -> None:
        loaded = finder.asked.pop(get_ident())
        _take_modules(loaded if self._is_alone else set(filter(_would_be_shadowed, loaded)))
        sys.modules.update(self._jobs)


def _is_shadowed(name: str) -> bool:
    return _is_jobs_file(name, getattr(sys.modules.get(name), "__file__", None))


def _would_be_shadowed(name: str) -> bool:
    return _is_jobs_file(name, getattr(PathFinder.find_spec(name), "origin", None))


def _is_jobs_file(name: str, file: object) -> bool:
    """A frozen module comes before any file, though importlib gives two of them its own."""
    if not isinstance(file, str) or is_frozen(name):
        return False
    return not any(file.startswith(os.path.join(folder, name)) for folder in _STANDARD_PATH)


def _take_modules(packages: set[str]) -> "dict[str, ModuleType]":
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names}


class _Finder:
    def __init__(self) -> None:
        self.hooks: dict[str, list[Hook]] = {}
        self.asked: dict[int, set[str]] = {}  # By each thread that imports apart from the job.

    def install(self) -> None:
        """It stays for good: a removal would make another thread's search skip a finder."""
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if (asked := self.asked.get(get_ident())) is not None and name in sys.stdlib_module_names:
            asked.add(name)
            return PathFinder.find_spec(name, _STANDARD_PATH)
        if name not in self.hooks:
            return None
        for other in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := other.find_spec(name, path, target) if hasattr(other, "find_spec") else None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None

    def loaded(self, name: str, module: "ModuleType") -> None:
        for hook in self.hooks.pop(name, []):
            with contained(f"attach to {name}"):
                hook(module)


class _Loader:
    """Stands in for the real loader until the module runs, so the module never sees it."""

    def __init__(self, spec: "ModuleSpec"):
        self._spec = spec
        self._real: Any = spec.loader
        self._created: list[ModuleType] = []

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._real, name)

    def create_module(self, spec: "ModuleSpec") -> "ModuleType":
        self._created[:] = [self._real.create_module(spec) or type(sys)(spec.name)]
        return self._created[0]

    @property
    def exec_module(self) -> "Callable[[ModuleType], object]":
        """Chained in C, so no frame of ours lies under the module's, or in its tracebacks."""
        from _functools import partial  # type: ignore[import-not-found]

        ran = map(self._real.exec_module, map(self._step_aside, self._created))
        return partial(next, map(self._tell, ran))  # type: ignore[no-any-return]

    def _step_aside(self, module: "ModuleType") -> "ModuleType":
        self._spec.loader = module.__loader__ = self._real
        return module

    def _tell(self, _: None) -> None:
        finder.loaded(self._spec.name, self._created[0])


finder = _Finder()
