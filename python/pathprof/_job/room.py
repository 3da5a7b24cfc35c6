"""How much more memory this process may take, under each limit that would end it."""

import contextlib
import functools
import re
import resource
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .proc import read as _read

MB = 1 << 20
ARENA_BYTES = 128 * MB  # The address space that glibc maps for a moment to add a heap.
_UNLIMITED = 1 << 60
_CGROUP_MOUNT = re.compile(r"(?:\S+ ){3}(\S+) (\S+) .* - (?:(cgroup2) .*|cgroup .*\bmemory\b.*)")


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
        self._status, self._meminfo = proc / "self/status", proc / "meminfo"
        self._cgroups = [(f, files) for f, files in _cgroups(proc) if _limit(f, files) < _UNLIMITED]

    def heap(self) -> int:
        """The bytes that this process has allocated and touched."""
        status = _read(self._status)
        return _sum(status, "VmRSS", "VmSwap") - _sum(status, "RssFile", "RssShmem")

    def limit(self) -> int | None:
        """The bytes that the machine has, or the tightest cgroup allows."""
        total = _figure(_read(self._meminfo), "MemTotal") or _UNLIMITED
        least = min([total, *(_limit(folder, files) for folder, files in self._cgroups)])
        return least if least < _UNLIMITED else None

    def measure(self) -> dict[str, int]:
        """The bytes that are left, by the name of the limit."""
        left = dict(self._under_resource_limits())
        if (available := _figure(_read(self._meminfo), "MemAvailable")) is not None:
            left["the machine's memory"] = available
        for folder, files in self._cgroups:
            with contextlib.suppress(ValueError):
                cache = _sum(_read(folder / "memory.stat"), *files.cache)
                used = int(_read(folder / files.usage)) - cache
                left[f"the limit of the cgroup {folder}"] = _limit(folder, files) - used
        return left

    def _under_resource_limits(self) -> Iterator[tuple[str, int]]:
        for name, key, spare in ("RLIMIT_DATA", "VmData", 0), ("RLIMIT_AS", "VmSize", ARENA_BYTES):
            limit = resource.getrlimit(getattr(resource, name))[0]
            if limit != resource.RLIM_INFINITY:
                yield name, limit - spare - _sum(_read(self._status), key)


def _cgroups(proc: Path) -> Iterator[tuple[Path, _CgroupFiles]]:
    """This process's memory cgroup and its ancestors, as far as they are mounted."""
    paths = {}
    for line in _read(proc / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), path))
    for root, mount, files in _mounts(proc):
        own = Path(paths.get("" if files is _V2 else "memory", root))
        # A container may be shown the host's path, and have only its own cgroup mounted.
        inside = own.relative_to(root) if own.is_relative_to(root) else Path()
        for folder in inside, *inside.parents:
            yield mount / folder, files


@functools.cache
def _mounts(proc: Path) -> list[tuple[Path, Path, _CgroupFiles]]:
    """Of each cgroup file system with memory limits: the cgroup at its top, and where it is."""
    found = []
    with contextlib.suppress(OSError):
        for line in (proc / "self/mountinfo").read_text(errors="replace").split("\n"):
            if match := _CGROUP_MOUNT.fullmatch(line):
                found.append((Path(match[1]), Path(match[2]), _V2 if match[3] else _V1))
    return found


def _limit(folder: Path, files: _CgroupFiles) -> int:
    values = (_read(folder / name).strip() for name in files.limits)
    return min((int(value) for value in values if value.isdecimal()), default=_UNLIMITED)


def _figure(table: str, name: str) -> int | None:
    """From a line like `name 123` or `Name: 123 kB`, the latter in bytes.

    Reading every line instead would hold the job up several times as long.
    """
    row = re.search(rf"\n{name}:?[ \t]+(\d+)( kB)?", "\n" + table)
    return int(row[1]) << (10 if row[2] else 0) if row else None


def _sum(table: str, *names: str) -> int:
    return sum(_figure(table, name) or 0 for name in names)
