"""Which of a job's processes on one host is traced: the one that computes.

The `root` may be the trainer, with data loaders for children, or a front end whose child is the
engine. So each process shows its evidence of computing, and those with the strongest are traced.
The root wins a tie with its children.

They show it by locking a byte of an empty file in the root's memory, which a child opens through
/proc. That takes no disk, socket or thread, and the kernel withdraws the evidence of the dead.
"""

import enum
import fcntl
import hashlib
import os
import socket
import struct
import sys
from pathlib import Path

from .._guest import log
from .._guest.faults import ignoring
from . import root
from .attachment import Attachment

_FLOCK = struct.Struct("hhqqi4x")  # Type, whence, start, length and pid.
_POOLS = ("multiprocessing.pool", "concurrent.futures.process")

ADVICE = "If that is the process to trace, call pathprof.attach() in the function that it runs."


class Evidence(enum.IntFlag):
    """The greater the value, the stronger."""

    NONE = 0
    PROGRAMS = 1  # It has compiled a program.
    STEPS = 2  # It marks steps.
    ACCELERATOR = 4  # Its programs run on an accelerator.


# A process that is traced locks the byte 2 * evidence, or the next if it is the root. A child that
# may have been passed over wrongly locks _DOUBTS + evidence.
_DOUBTS, _END = 16, 24


class Family:
    """One process's view of its family. If it can't reach the root's file, it sees no rivals."""

    def __init__(self, attachment: Attachment):
        self.is_root, self.evidence = attachment.is_root, Evidence.NONE
        self.insists = False  # Whether this child is traced whatever the others show.
        self._name = root.file_name(attachment.arguments.target_name)
        self._file = attachment.family_file if self.is_root else None
        self._byte: int | None = None  # The one that this process has locked.

    def run_name(self) -> str | None:
        """A name that the whole family shares, and no other."""
        with ignoring(OSError):
            started = Path(f"/proc/{self._root()}/stat").read_bytes().rsplit(b")")[-1].split()[19]
            machine = socket.gethostname(), Path("/proc/sys/kernel/random/boot_id").read_text()
            return _digest((machine, os.readlink("/proc/self/ns/pid"), self._root(), started))
        return None

    def show(self, evidence: Evidence) -> bool:
        """Adds to this process's evidence, and returns whether it is to have an agent."""
        self.evidence |= evidence
        has_agent = self._byte is not None and self._byte < _DOUBTS
        if (
            self.is_root
            or self.insists
            or has_agent
            or (self._may_be_engine() and self.is_traced())
        ):
            self._lock(self._rank())
            return True
        if self.evidence and (self._may_be_engine() or not _is_pool_worker()):
            self._raise_doubt()
        return False

    def is_traced(self) -> bool:
        """For a process with an agent, which stands aside while another has stronger evidence."""
        return self.insists or self._holder(self._rank() + 1, _DOUBTS) is None

    def doubt(self) -> str | None:
        """A sentence about a child that is not traced, though it computes no less than we do."""
        if pid := self._holder(_DOUBTS + self.evidence, _END):
            return f"the job's child process {pid} also runs JAX programs, and is not traced"
        return None

    def _rank(self) -> int:
        return 2 * self.evidence + self.is_root

    def _root(self) -> int:
        return os.getpid() if self.is_root else root.pid()

    def _may_be_engine(self) -> bool:
        """Loaders start daemons and pool workers, so programs on the CPU prove nothing in those."""
        if self.evidence == Evidence.PROGRAMS:
            return not (_is_daemon() or _is_pool_worker())
        return bool(self.evidence)

    def _raise_doubt(self) -> None:
        if self._holder(2 * self.evidence + 2, _DOUBTS) is not None:
            return  # Another process is clearly the one.
        if self._byte is None and self._holder(_DOUBTS, _END) is None:
            log.warning(
                "the child process %d runs JAX programs. It may be only a helper, so it "
                "is not traced unless it turns out to do the job's main work. %s",
                os.getpid(),
                ADVICE,
            )
        self._lock(_DOUBTS + self.evidence)

    def _lock(self, byte: int | None) -> None:
        file, before, self._byte = self._open(), self._byte, byte
        if file is not None and byte is not None:
            with ignoring(OSError):
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, byte)
                if before is not None and before != byte:
                    fcntl.lockf(file, fcntl.LOCK_UN, 1, before)

    def _holder(self, start: int, end: int) -> int | None:
        """The pid of another process that has locked any of those bytes."""
        if start < end and (file := self._open()) is not None:
            question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, end - start, 0)
            with ignoring(OSError):
                kind, *_, pid = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_GETLK, question))
                return None if kind == fcntl.F_UNLCK else int(pid)
        return None

    def _open(self) -> int | None:
        """A child keeps looking, because under autoattach the root may import JAX after it."""
        if self._file is None and not self.is_root:
            for link in _open_files(self._root()):
                with ignoring(OSError):
                    if self._name in os.readlink(link):
                        self._file = os.open(link, os.O_RDWR)
                        self._lock(self._byte)
                        break
        return self._file


def _open_files(pid: int) -> list[Path]:
    with ignoring(OSError):
        return list(Path(f"/proc/{pid}/fd").iterdir())
    return []


def _is_daemon() -> bool:
    return bool(
        root.multiprocessing_parent() and sys.modules["multiprocessing"].current_process().daemon
    )


def _is_pool_worker() -> bool:
    process = root.multiprocessing_parent() and sys.modules["multiprocessing"].current_process()
    return getattr(getattr(process, "_target", None), "__module__", None) in _POOLS


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
