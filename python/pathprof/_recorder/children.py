"""The job's child processes, seen through /proc. No code runs in them, and they get no signal.

A child can end at any moment, so each function has an answer for a process that is gone.
"""

from __future__ import annotations

import os

from . import child_stacks

MAX_CHILDREN = 256

_STATE, _PARENT, _FLAGS, _TIMES = 0, 1, 6, slice(11, 15)  # In `stat`, after the name.
_FORKED_WITHOUT_EXEC = 0x40

# Processes that are not ours, and so need no second look. A reused pid has a new inode.
_strangers: set[tuple[int, int]] = set()


def pids() -> list[int]:
    """Our living descendants, the nearest first."""
    global _strangers
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # Fails if we have no child.
        with os.scandir("/proc") as entries:  # Not every kernel lists a process's children.
            everyone = {(int(e.name), e.inode()) for e in entries if e.name.isdigit()}
    except OSError:
        return []
    stats = {pid: stat for pid, _ in everyone - _strangers if (stat := _stat(pid))}
    family = _descendants({pid: int(stat[_PARENT]) for pid, stat in stats.items()})
    others = stats.keys() - family
    _strangers = {one for one in everyone if one in _strangers or one[0] in others}
    return [pid for pid in family if stats[pid][_STATE] != b"Z"][:MAX_CHILDREN]


def cpu_seconds(pids: list[int]) -> float:
    """With that of the children they have waited for. The sum falls when one of `pids` ends."""
    ticks = sum(int(time) for pid in pids for time in _stat(pid)[_TIMES])
    return ticks / os.sysconf("SC_CLK_TCK")


def stack_of(pid: int) -> list[tuple[str, str, int]] | None:
    """The main thread's files, functions and lines, the innermost first, if it runs our Python."""
    try:
        return child_stacks.of_main_thread(pid) or None
    except (OSError, OverflowError, ValueError):
        return None


def command_of(pid: int) -> str:
    """Only the short name, since arguments may hold secrets."""
    return _read(pid, "comm").decode(errors="replace").removesuffix("\n")


def is_fork(pid: int) -> bool:
    """Whether it is still a copy of us. A fork server's worker is not: it copies the server."""
    for _ in range(MAX_CHILDREN):
        stat = _stat(pid)
        if not stat or not int(stat[_FLAGS]) & _FORKED_WITHOUT_EXEC:
            break
        if (pid := int(stat[_PARENT])) == os.getpid():
            return True
    return False


def _descendants(parents: dict[int, int]) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in sorted(parents):
        children.setdefault(parents[pid], []).append(pid)
    family = children.pop(os.getpid(), [])
    for pid in family:
        family += children.pop(pid, [])
    return family


def _stat(pid: int) -> list[bytes]:
    return _read(pid, "stat").rpartition(b")")[2].split()


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read(4096)
    except OSError:
        return b""
