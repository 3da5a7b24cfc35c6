"""Whose code a file is: the user's, JAX's, another library's, or pathprof's.

Installed code is a library, but for the package that the job was started from: with `-m`, by a
console script, or by a file that does no more than call it.
"""

from __future__ import annotations

import functools
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

    from .frames import Stack

USER, JAX, LIBRARY, PATHPROF = "u", "j", "l", "p"
STARTER_LINES = 12  # A main file with no more, and no function, only starts the real program.

_INSTALLED = ("/site-packages/", "/dist-packages/")
_STANDARD = os.path.dirname(os.__file__) + "/"
_OURS = os.path.dirname(os.path.dirname(__file__)) + "/"
_GENERATED = frozenset({"__init__", "__eq__", "__hash__", "__repr__", "__setattr__", "<lambda>"})
_COMMAND_LINES = frozenset(
    ["absl", "click", "cyclopts", "draccus", "fire", "gin", "hydra", "pyrallis", "typer", "tyro"]
)
_FRAMEWORKS = frozenset(
    [
        "jax",
        "jaxlib",
        "flax",
        "keras",
        "equinox",
        "numpyro",
        "optax",
        "orbax",
        "grain",
        "numpy",
        "scipy",
        "tensorflow",
        "torch",
        "IPython",
        "ipykernel",
        "ipykernel_launcher",
        "_pytest",
        "pytest",
        "coverage",
    ]
)

_chosen = [
    word.strip() for word in os.environ.get("PATHPROF_OWN_CODE", "").split(",") if word.strip()
]
_own_packages = {word for word in _chosen if "/" not in word}
_own_folders = tuple(
    os.path.join(resolve(os.path.expanduser(word)), "")
    for word in _chosen
    for resolve in (os.path.abspath, os.path.realpath)
)
_is_settled = bool(_chosen)


@functools.lru_cache(maxsize=4096)
def owner_of(file: str) -> str:
    if file.startswith(_OURS) or file.endswith(("<frozen runpy>", _STANDARD + "runpy.py")):
        return PATHPROF
    package = package_of(file)
    if package in ("jax", "jaxlib") or file.startswith(_folder("jax")):
        return JAX
    if _chosen:
        is_named = any(f"/{name.replace('.', '/')}/" in file[:-3] + "/" for name in _own_packages)
        is_main = file == getattr(sys.modules.get("__main__"), "__file__", None)
        return USER if is_named or is_main or file.startswith(_own_folders) else LIBRARY
    return USER if package in _own_packages or not package else LIBRARY


def owner_of_function(file: str, function: str) -> str:
    """Generated code, such as a dataclass's, has no line to change, so it is hidden like ours."""
    is_generated = function in _GENERATED and file.startswith(("<string>", "<attrs generated"))
    return PATHPROF if is_generated else owner_of(file)


def package_of(file: str) -> str:
    """The top package or module of code that is installed or Python's own, else ""."""
    for part in _INSTALLED:
        if part in file:
            return file.rpartition(part)[2].partition("/")[0].removesuffix(".py")
    if file.startswith(_STANDARD):
        return file.removeprefix(_STANDARD).partition("/")[0].removesuffix(".py")
    return file[8:-1].partition(".")[0] if file.startswith("<frozen ") else ""


def learn_from(stack: Stack) -> None:
    """Takes stacks of the main thread, until one shows what the job was started from."""
    global _is_settled
    if _is_settled:
        return
    has_main = False
    for code, _ in reversed(stack):
        package = package_of(code.co_filename)
        if package in ("importlib", "site") or code.co_filename.endswith("sitecustomize.py"):
            return
        if owner_of(code.co_filename) == PATHPROF or package in sys.stdlib_module_names:
            continue
        if not has_main and not package and _only_starts(code):
            has_main = True
        elif package not in _COMMAND_LINES:
            _is_settled = True
            if package and package not in _FRAMEWORKS:
                _own_packages.add(package)
                owner_of.cache_clear()
            return


def own_package_count() -> int:
    """It changes whenever the owner of a file does."""
    return len(_own_packages)


def _only_starts(code: CodeType) -> bool:
    has_functions = any(isinstance(constant, type(code)) for constant in code.co_consts)
    lines = {line for _, _, line in code.co_lines() if line}
    return len(lines) <= STARTER_LINES and not has_functions and "jax" not in code.co_names


def _folder(module: str) -> str:
    return os.path.dirname(getattr(sys.modules.get(module), "__file__", None) or "/nowhere/") + "/"
