"""Runs the program in this interpreter. It can then see the launcher's frames under its own."""

import builtins
import os
import runpy
import sys
from importlib.machinery import BuiltinImporter, SourceFileLoader, SourcelessFileLoader

from .. import attach
from .._guest.faults import ignoring

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType, TracebackType


def run(words: list[str]) -> None:
    """`words` are what would follow `python`."""
    attach()
    main = sys.modules["__main__"] = type(sys)("__main__")
    vars(main).update(__builtins__=builtins, __loader__=BuiltinImporter)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    run_as_main = vars(runpy)["_run_module_as_main"]  # What Python itself calls.
    try:
        if words[0] == "-m":
            sys.argv[:] = ["-m", *words[2:]]
            run_as_main(words[1])
            return
        sys.argv[:] = words
        path = os.getcwd() if words[0] == "." else os.path.join(os.getcwd(), words[0])
        adds_folder = not getattr(sys.flags, "safe_path", sys.flags.isolated)
        if _is_importable(path):
            sys.path[:adds_folder] = [path]
            run_as_main("__main__", alter_argv=False)
        else:
            sys.path[:adds_folder] = [os.path.dirname(os.path.realpath(path))] * adds_folder
            _run_file(path, main)
    except BaseException as error:
        if not isinstance(error, SystemExit):
            _report_without_our_frames()
        raise


def _is_importable(path: str) -> bool:
    """Whether it is a folder or an archive."""
    for hook in sys.path_hooks:
        with ignoring(ImportError):
            return bool(hook(path))
    return False


def _run_file(path: str, main: "ModuleType") -> None:
    is_compiled = path.endswith(".pyc")
    loader = (SourcelessFileLoader if is_compiled else SourceFileLoader)("__main__", path)
    vars(main).update(__loader__=loader, __file__=path, __cached__=None)
    code = loader.get_code("__main__") if is_compiled else None
    exec(code or compile(loader.get_data(path), path, "exec"), vars(main))


def _report_without_our_frames() -> None:
    """The exception gains frames until it is out, so they are taken off only as it is shown."""
    report = sys.excepthook

    def once(
        kind: type[BaseException], error: BaseException, whole: "TracebackType | None"
    ) -> None:
        sys.excepthook, entry, jobs = report, whole, whole
        while entry:
            if entry.tb_frame.f_globals is globals():
                jobs = entry.tb_next
            entry = entry.tb_next
        report(kind, error.with_traceback(jobs), jobs)
        error.__traceback__ = whole

    sys.excepthook = once
