"""A trace to upload: one of ours, in memory, or one that the job has written to its disk."""

import os
from collections.abc import Iterator
from pathlib import Path

CHUNK_BYTES = 1 << 20


class Unavailable(Exception):
    """The file can't be sent, and trying again won't help."""


class InMemory:
    def __init__(self, data: bytes):
        self.size, self._data = len(data), memoryview(data)

    def chunks(self) -> Iterator[memoryview]:
        for offset in range(0, self.size, CHUNK_BYTES):
            yield self._data[offset : offset + CHUNK_BYTES]


class OnDisk:
    """The file as it is now. JAX overwrites it with the next trace that has the same folder."""

    def __init__(self, path: Path):
        self._path, self._stat = path, path.stat()
        self.size = self._stat.st_size

    def chunks(self) -> Iterator[memoryview]:
        try:
            with self._path.open("rb") as file:
                for offset in range(0, self.size, CHUNK_BYTES):
                    chunk = file.read(min(CHUNK_BYTES, self.size - offset))
                    now = os.fstat(file.fileno())
                    if (now.st_size, now.st_mtime_ns) != (self.size, self._stat.st_mtime_ns):
                        raise Unavailable(f"the job has written {self._path} again")
                    yield memoryview(chunk)
        except OSError as error:
            raise Unavailable(str(error)) from None


TraceFile = InMemory | OnDisk
