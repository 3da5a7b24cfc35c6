"""Replaces this process with the Python that the user would have run without the launcher."""

import os
import sys

from .._guest.faults import ignoring

STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


def if_possible(words: list[str]) -> None:
    """`words` follow Python's own options. It returns only if it is not possible."""
    reads_startup = not (sys.flags.ignore_environment or sys.flags.no_site or os.pathsep in STARTUP)
    if reads_startup and _is_started_by_python() and not _has_run_users_code():
        with ignoring(OSError):
            os.execve(sys.executable, [*_python_and_options(len(words)), *words], _environment())


def _is_started_by_python() -> bool:
    """As opposed to a tool that must stay, as in `coverage run -m pathprof`."""
    frame, modules = sys._getframe(), set()
    while frame.f_back:
        frame = frame.f_back
        modules.add(getattr(frame.f_globals.get("__spec__"), "name", None))
    return modules == {__name__, "pathprof.__main__", "runpy"}


def _has_run_users_code() -> bool:
    """It would run twice. That does no harm to a distribution's, or to autoattach."""
    standard = os.path.join(os.path.dirname(os.__file__), "sitecustomize")
    modules = filter(None, map(sys.modules.get, ["sitecustomize", "usercustomize"]))
    files = (getattr(module, "__file__", None) or standard for module in modules)
    return any(not f.startswith(standard) and "/autoattach/" not in f for f in files)


def _python_and_options(word_count: int) -> list[str]:
    """Our own `-m pathprof` may be written as one word, and joined to others: `-umpathprof`."""
    *command, last = sys.orig_argv[:-word_count]
    options = (last.rpartition("pathprof")[0] or command.pop()).removesuffix("m")
    return command if options == "-" else [*command, options]


def _environment() -> dict[bytes, bytes]:
    """As this process was given it: Python has since changed it, if the locale was C."""
    with open("/proc/self/environ", "rb") as file:
        entries = (entry.partition(b"=") for entry in file.read().split(b"\0"))
    variables = {name: value for name, _, value in entries if name}
    if (path := variables.get(b"PYTHONPATH")) is not None:
        variables[b"PATHPROF_PYTHONPATH"] = path
    variables[b"PYTHONPATH"] = os.fsencode(STARTUP) + (b":" + path if path else b"")
    return variables
