"""Gives a running trace time to end when SIGTERM would kill the job outright.

A Python handler won't do. Only the main thread can install one, so it would have to stay for the
life of the job, and it runs only when that thread does, so a job stuck in a collective could no
longer be killed. faulthandler installs a handler in C, from any thread, that writes to a
descriptor. Ours is a pipe, and the handler is there only during a trace.
"""

import ctypes
import faulthandler
import os
import signal
import threading
from collections.abc import Callable

from .._errors import contained

# signal.getsignal() misses handlers that C code installed, such as JAX's for preemption notices.
_get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
    ("PyOS_setsig", ctypes.pythonapi)
)
_DEFAULT = None


class SigtermGuard:
    """Inside `with`, a SIGTERM that nobody handles calls `finish` first, and then kills."""

    def __init__(self, finish: Callable[[], object]):
        self._finish = finish
        self._lock = threading.RLock()
        self._wanted = False
        self._received = False
        self._handler: int | None = None  # Ours, from when it is installed until it is removed.
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        # A child must not inherit the handler: its own SIGTERM would reach our pipe.
        os.register_at_fork(
            before=self._before_fork, after_in_parent=self._after_fork, after_in_child=self._disown
        )

    def __enter__(self) -> None:
        with self._lock:
            self._wanted = os.getpid() != 1  # The kernel spares process 1 an unhandled signal.
            self._install()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._wanted = False
            self._remove()

    def watch(self) -> None:
        """A thread's whole job."""
        while os.read(self._reader, 1 << 16):
            # A handler that the job has installed since may have called ours, as the one before.
            if _get_handler(signal.SIGTERM) in (self._handler, _DEFAULT):
                self._received = True
                with contained("end the trace on SIGTERM"):
                    self._finish()
                self.die_if_due()

    def die_if_due(self) -> None:
        """Also for a job that ends by itself meanwhile, whose status must still say SIGTERM."""
        if self._received:
            with self._lock:
                _set_handler(signal.SIGTERM, _DEFAULT)
                os.kill(os.getpid(), signal.SIGTERM)

    def _install(self) -> None:
        if self._wanted and _get_handler(signal.SIGTERM) is _DEFAULT:
            faulthandler.unregister(signal.SIGTERM)  # It may believe that it is still installed.
            faulthandler.register(signal.SIGTERM, self._writer, all_threads=False)
            self._handler = _get_handler(signal.SIGTERM)

    def _remove(self) -> None:
        if self._handler and _get_handler(signal.SIGTERM) == self._handler:
            faulthandler.unregister(signal.SIGTERM)
            self._handler = None

    def _before_fork(self) -> None:
        self._lock.acquire()
        self._remove()

    def _after_fork(self) -> None:
        self._install()
        self._lock.release()

    def _disown(self) -> None:
        self._lock, self._wanted = threading.RLock(), False
