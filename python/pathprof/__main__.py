"""The launcher: runs a program as Python would, with the agent attached."""

import os
import runpy
import sys
import types

from . import attach

USAGE = """\
usage: python -m pathprof SCRIPT [ARGUMENT...]
       python -m pathprof -m MODULE [ARGUMENT...]

Runs a JAX program with the pathprof agent attached. The agent dials the service at PATHPROF_URL
(default http://127.0.0.1:8642), and appears there as PATHPROF_TARGET (default "default")."""


def run_module(module: str, arguments: list[str]) -> None:
    sys.argv[:] = [module, *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def run_script(script: str, arguments: list[str]) -> None:
    sys.argv[:] = [script, *arguments]
    is_package = os.path.isdir(script) or script.endswith((".pyz", ".zip"))
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        # runpy puts a folder or an archive on the path itself.
        sys.path[:1] = [] if is_package else [os.path.dirname(os.path.realpath(script))]
    if is_package or script.endswith(".pyc"):
        runpy.run_path(script, run_name="__main__")
        return
    # runpy would make __file__ relative, and take __main__ away from threads that outlive it.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = os.path.abspath(script)
    with open(script, "rb") as source:
        code = compile(source.read(), module.__file__, "exec")
    exec(code, vars(module))


def main() -> None:
    match sys.argv[1:]:
        case ["-h" | "--help"]:
            print(USAGE)
        case ["-m", module, *arguments]:
            attach()
            run_module(module, arguments)
        case [script, *arguments] if os.path.exists(script):
            attach()
            run_script(script, arguments)
        case [script, *_] if not script.startswith("-"):
            print(f"pathprof: there is no script {script!r}\n{USAGE}", file=sys.stderr)
            sys.exit(2)
        case _:
            print(USAGE, file=sys.stderr)
            sys.exit(2)


if __name__ == "__main__":
    main()
