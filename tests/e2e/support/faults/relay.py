"""The network between the service and a job."""

import contextlib
import random
import socket
import threading


class Relay:
    """Passes connections from its own `port` on to a loopback port of the test's."""

    def __init__(self, port):
        self._destination = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = []
        self._flowing = threading.Event()
        self.mend()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
        self.mend()

    @property
    def frozen(self):
        return not self._flowing.is_set()

    def cut(self):
        """Ends the connections that are open."""
        for end in list(self._sockets):
            _end(end)

    def cut_after(self, size):
        """Ends the next connection that carries so many bytes in one direction."""
        self._limit = size

    def freeze_after(self, size):
        """Freezes once a connection has carried so many bytes in one direction."""
        self._freeze_at = size

    def freeze(self):
        """Passes nothing on, and tells neither side."""
        self._flowing.clear()

    def garble(self):
        """Turns every byte into noise."""
        self._noise = random.Random(0)

    def mend(self):
        self._limit = self._freeze_at = self._noise = None
        self._flowing.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.socket()
                self._sockets += [near, far]
                far.connect_ex(self._destination)
                for ends in (near, far), (far, near):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        carried = 0
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if carried > (self._freeze_at or carried):
                    self.freeze()
                self._flowing.wait()
                carried += len(data)
                if carried > (self._limit or carried):
                    self._limit = None
                    break
                noise = self._noise
                sink.sendall(noise.randbytes(len(data)) if noise else data)
        self._flowing.wait()
        _end(source)
        _end(sink)
        source.close()  # Or a peer that is still sending would never learn of it.


def _end(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
