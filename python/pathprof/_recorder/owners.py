"""Whose code a file is: the user's, JAX's, another library's, or pathprof's."""

import enum
import functools
import os
import sys

_INSTALLED = ("/site-packages/", "/dist-packages/")


class Owner(enum.Enum):
    USER = enum.auto()
    JAX = enum.auto()
    LIBRARY = enum.auto()
    PATHPROF = enum.auto()


@functools.lru_cache(maxsize=4096)
def owner_of(file: str) -> Owner:
    """Installed code is a library, unless it is the package that the job was started from."""
    if file.startswith(_folder("pathprof")):
        return Owner.PATHPROF
    if file.startswith((_folder("jax"), _folder("jaxlib"))):
        return Owner.JAX
    if any(part in file for part in _INSTALLED):
        return Owner.USER if file.startswith(_main_package()) else Owner.LIBRARY
    return Owner.LIBRARY if file.startswith(("<frozen ", _folder("threading"))) else Owner.USER


def _file(module: str) -> str:
    return getattr(sys.modules.get(module), "__file__", None) or "/nowhere/"


def _folder(module: str) -> str:
    return os.path.dirname(_file(module)) + "/"


def _main_package() -> str:
    for part in _INSTALLED:
        before, found, after = _file("__main__").rpartition(part)
        if found:
            top, slash, _ = after.partition("/")
            return before + found + top + slash
    return "/nowhere/"
