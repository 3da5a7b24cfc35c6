"""The `pathprof` program, which alone judges a recording and puts it into words."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from .._errors import Error


def find() -> str:
    """The wheel's, else the one on the PATH, else the build beside the source."""
    beside_source = Path(__file__).resolve().parents[3] / "build"
    folders = sysconfig.get_path("scripts"), os.environ.get("PATH", ""), str(beside_source)
    if program := shutil.which("pathprof", path=os.pathsep.join(filter(None, folders))):
        return program
    hint = "Install the wheel that has it, pathprof-*-manylinux*.whl, or put it on the PATH."
    raise Error("no_program", "an account needs the pathprof program, which is not here", hint)


def ask(program: str, *arguments: str | Path) -> str:
    done = subprocess.run(
        [program, *arguments], capture_output=True, encoding="utf-8", errors="replace", check=False
    )
    if done.returncode:
        raise Error("no_account", done.stderr.strip() or f"pathprof ended with {done.returncode}")
    return done.stdout
