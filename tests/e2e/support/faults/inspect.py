"""Looking at the service from outside its API."""

import contextlib
import os
import re
import sqlite3
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    megabytes: float
    peak_megabytes: float
    threads: int
    descriptors: int


def usage(service):
    folder = Path(f"/proc/{service.pid}")
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    now, peak = (round(int(status[key].split()[0]) * 1024 / 1e6, 1) for key in ("VmRSS", "VmHWM"))
    return Usage(now, peak, int(status["Threads"]), len(os.listdir(folder / "fd")))


def bytes_written(service):
    """To files, since it started. What it sends over sockets is not counted."""
    return int(re.search(r"wchar: (\d+)", Path(f"/proc/{service.pid}/io").read_text())[1])


def check_database(path):
    """It only reads, so that the service still has to recover from a crash by itself."""
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("PRAGMA foreign_key_check").fetchall() == []
        counted = database.execute("SELECT count(*), total(stored_bytes) FROM traces").fetchall()
        assert database.execute("SELECT traces, stored_bytes FROM totals").fetchall() == counted


def record(request, **figures):
    """Keeps the figures of a full-size run, for the summary at its end."""
    if request.config.getoption("--full"):
        request.node.user_properties.extend((name, str(value)) for name, value in figures.items())
