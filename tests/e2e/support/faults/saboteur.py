"""Drives tests/tools/saboteur.c, which makes calls fail inside the service."""

import ctypes
import mmap
import os

from harness import ROOT, run

_FIELDS = (
    "clock_offset_seconds",
    "write_errno",
    "sync_errno",
    "any_caller",
    "allocations",
    "fail_from",
    "fail_until",
    "disk_hangs",
    "hung_calls",
)


class Saboteur(ctypes.Structure):
    """The library's `struct orders`. Start a service with `env`, then set fields at any time."""

    _fields_ = tuple((name, ctypes.c_int64) for name in _FIELDS)

    @classmethod
    def build(cls, folder):
        """Compiled here, so that it serves any build of the service, sanitized or not."""
        library, orders = folder / "saboteur.so", folder / "saboteur.orders"
        flags = ["-shared", "-fPIC", "-O1", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror"]
        compiler = run("cc", *flags, "-o", library, ROOT / "tests/tools/saboteur.c")
        assert compiler.returncode == 0, compiler.stderr
        orders.write_bytes(bytes(ctypes.sizeof(cls)))
        with orders.open("r+b") as file:
            saboteur = cls.from_buffer(mmap.mmap(file.fileno(), 0))
        saboteur.env = {
            "LD_PRELOAD": library,
            "SABOTEUR_ORDERS": orders,
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }
        return saboteur

    def fail_allocations(self, after, count=1):
        self.fail_until = 0
        self.fail_from = self.allocations + after
        self.fail_until = self.fail_from + count
