"""A disk that can really be filled."""

import os
from pathlib import Path

import pytest
from harness import run


class SmallDisk:
    """A file system of 16 MB for the data folder, in a mount namespace of the service's.

    `path` leads to it from outside, and `service.wrapper` runs a command inside.
    """

    SIZE = 16 << 20

    def __init__(self, service, spawn):
        service.data_dir.mkdir(parents=True)
        script = f'mount -t tmpfs -o size={self.SIZE} x "$0" && eval "$1"'
        mount = ["unshare", "-Urm", "sh", "-c", script]
        if run(*mount, service.data_dir, "true").returncode != 0:
            pytest.skip("this user may not mount a tmpfs in a namespace")
        holder = spawn(*mount, service.data_dir, "echo mounted; cat")
        holder.wait_for_output("mounted")
        service.wrapper = [
            "nsenter",
            f"--target={holder.pid}",
            "-U",
            "-m",
            "--preserve-credentials",
        ]
        self.path = Path(f"/proc/{holder.pid}/root{service.data_dir}")
        self.filler = self.path / "filler"

    @property
    def free(self):
        status = os.statvfs(self.path)
        return status.f_bavail * status.f_frsize

    def leave(self, free):
        """Takes all but that many bytes."""
        self.filler.write_bytes(bytes(self.free - free))

    def fail(self):
        with pytest.raises(OSError, match="No space"), self.filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(65536))

    def mend(self):
        self.filler.unlink()
