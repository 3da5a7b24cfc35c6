"""Runs code right after a module is imported, without importing it."""

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .._errors import contained

Hook = Callable[[ModuleType], None]


def after_import(hooks: dict[str, Hook]) -> None:
    """Calls each module's hook once: now if it is loaded, else before its import returns."""
    finder = _Finder(hooks)
    sys.meta_path.insert(0, finder)
    for name in hooks:
        if sys.modules.get(name):
            # If another thread is in the middle of importing it, this waits.
            finder.loaded(name, importlib.import_module(name))


class _Finder:
    def __init__(self, hooks: dict[str, Hook]):
        self._hooks = dict(hooks)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._hooks:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec, self)  # type: ignore[assignment]
                return spec
        return None

    def loaded(self, name: str, module: ModuleType) -> None:
        if hook := self._hooks.pop(name, None):
            with contained(f"attach to {name}"):
                hook(module)


class _Loader:
    """Stands in for the real loader until the module runs, so the module never sees it."""

    def __init__(self, spec: ModuleSpec, finder: _Finder):
        self._spec, self._finder = spec, finder
        self._real: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._real
        self._real.exec_module(module)
        self._finder.loaded(self._spec.name, module)
