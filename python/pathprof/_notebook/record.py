"""`with pathprof.record() as run:`"""

import gzip
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from .._client import parts
from .._errors import Error
from . import program


class Recorded(dict[str, Any]):
    """Once its block has ended, this is the run as `pathprof run --json` gives it."""

    def __init__(self, show: bool):
        super().__init__()
        self._show, self._program = show, program.find()
        self._text, self._report, self._recording = "The block has not ended.", "", b""

    def __enter__(self) -> "Recorded":
        from .block import Block  # Only now, so that the client can be imported on any system.

        self._folder = tempfile.TemporaryDirectory(prefix="pathprof-")
        self._path, self._pid = Path(self._folder.name, "block.pathprof"), os.getpid()
        self._block = Block(self._path, sys._getframe(1).f_code)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if os.getpid() != self._pid:
            return
        try:
            with self._folder:
                self._block.end(error)
                self._judge()
        except (Error, OSError) as trouble:  # The block's own outcome matters more.
            self._text = f"pathprof: there is no account: {trouble}"
            print(self._text, file=sys.stderr)
            return
        if self._show:
            _display(self)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the recording, for `pathprof summary`, `compare` or an import."""
        Path(path).write_bytes(self._recording)
        return Path(path)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Writes one HTML file."""
        Path(path).write_text(self._report, encoding="utf-8")
        return Path(path)

    def __repr__(self) -> str:
        return self._text

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(self._text)

    def _repr_html_(self) -> str | None:
        return parts.framed(self._report) if self._report else None

    def _judge(self) -> None:
        self._recording = gzip.compress(self._path.read_bytes())
        self.update(json.loads(program.ask(self._program, "summary", "--json", self._path)))
        self._text = program.ask(self._program, "summary", self._path).rstrip()
        self._report = program.ask(self._program, "report", "-o", "-", self._path)


def record(*, show: bool = True) -> Recorded:
    """Accounts for the time of a `with` block, with no service.

    The account is shown when the block ends, however it ends: under the cell in a notebook, and
    elsewhere on standard error.
    """
    return Recorded(show)


def _display(run: Recorded) -> None:
    if getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
        sys.modules["IPython.display"].display(run)
    else:
        print(run, file=sys.stderr)
