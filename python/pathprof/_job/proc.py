"""What /proc says of a process. It is lean."""

import os
import time


def read(file: str | os.PathLike[str]) -> str:
    """Each system call gives up the GIL, which a busy job is slow to return, so this makes few."""
    try:
        descriptor = os.open(file, os.O_RDONLY)
        try:
            return os.read(descriptor, 1 << 16).decode(errors="replace")
        finally:
            os.close(descriptor)
    except OSError:
        return ""


def began(pid: int) -> float:
    """When the process was made, on the monotonic clock. It is now, if that can't be told."""
    fields, now = read(f"/proc/{pid}/stat").rpartition(")")[2].split(), time.monotonic()
    if len(fields) < 20 or fields[19] == "0":
        return now
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK")
    return now - max(age, 0)
