"""How much more memory this process may take, under each limit that would end it."""

import contextlib
import resource
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MB = 1 << 20
ARENA_BYTES = 128 * MB  # The address space that glibc maps for a moment to add a heap.
_UNLIMITED = 1 << 60


class _CgroupFiles(NamedTuple):
    limits: tuple[str, ...]
    usage: str
    cache: tuple[str, ...]  # The keys of memory.stat for file pages, which the kernel can drop.


_V1 = _CgroupFiles(
    ("memory.limit_in_bytes",),
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
# Past memory.high the job lives, but the kernel slows it to a crawl.
_V2 = _CgroupFiles(
    ("memory.max", "memory.high"), "memory.current", ("active_file", "inactive_file")
)


class Room:
    """Finds the limits once, so that measuring is cheap. What can't be read sets no limit."""

    def __init__(self, proc: Path = Path("/proc")):
        self._proc = proc
        self._cgroups = [(f, files) for f, files in _cgroups(proc) if _limit(f, files) < _UNLIMITED]

    def heap(self) -> int:
        """The bytes that this process has allocated and touched."""
        status = _table(self._proc / "self/status")
        shared = status.get("RssFile", 0) + status.get("RssShmem", 0)
        return status.get("VmRSS", 0) - shared + status.get("VmSwap", 0)

    def measure(self) -> dict[str, int]:
        """The bytes that are left, by the name of the limit."""
        left = dict(self._under_resource_limits())
        if (available := _table(self._proc / "meminfo").get("MemAvailable")) is not None:
            left["the machine's memory"] = available
        for folder, files in self._cgroups:
            with contextlib.suppress(OSError, ValueError):
                stat = _table(folder / "memory.stat")
                used = int((folder / files.usage).read_bytes())
                used -= sum(stat.get(key, 0) for key in files.cache)
                left[f"the limit of the cgroup {folder}"] = _limit(folder, files) - used
        return left

    def _under_resource_limits(self) -> Iterator[tuple[str, int]]:
        for name, key, spare in ("RLIMIT_DATA", "VmData", 0), ("RLIMIT_AS", "VmSize", ARENA_BYTES):
            limit = resource.getrlimit(getattr(resource, name))[0]
            if limit != resource.RLIM_INFINITY:
                yield name, limit - spare - _table(self._proc / "self/status").get(key, 0)


def _cgroups(proc: Path) -> Iterator[tuple[Path, _CgroupFiles]]:
    """This process's memory cgroup and its ancestors, as far as they are mounted."""
    paths = {}
    for line in _lines(proc / "self/cgroup"):
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), Path(path)))
    for line in _lines(proc / "self/mountinfo"):
        root, mount = map(Path, line.split(" ")[3:5])
        kind, _, options = line.partition(" - ")[2].split(" ")[:3]
        if kind == "cgroup2" or (kind == "cgroup" and "memory" in options.split(",")):
            own = paths.get("" if kind == "cgroup2" else "memory", root)
            # A container may be shown the host's path, and have only its own cgroup mounted.
            inside = own.relative_to(root) if own.is_relative_to(root) else Path()
            for folder in inside, *inside.parents:
                yield mount / folder, _V2 if kind == "cgroup2" else _V1


def _limit(folder: Path, files: _CgroupFiles) -> int:
    values = (line for name in files.limits for line in _lines(folder / name))
    return min((int(value) for value in values if value.isdecimal()), default=_UNLIMITED)


def _table(file: Path) -> dict[str, int]:
    """The numbers of a file with lines like `name 123` or `Name: 123 kB`, the latter in bytes."""
    rows = (line.split() for line in _lines(file))
    return {
        row[0].rstrip(":"): int(row[1]) << (10 if row[-1] == "kB" else 0)
        for row in rows
        if len(row) > 1 and row[1].isdecimal()
    }


def _lines(file: Path) -> list[str]:
    try:
        return file.read_bytes().decode(errors="replace").split("\n")[:-1]
    except OSError:
        return []
