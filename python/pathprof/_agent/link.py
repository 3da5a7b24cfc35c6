"""The agent's connections to the service, which a forked child does not keep."""

import _socket
import encodings.idna  # noqa: F401 (Dialling would import it later, from the job's path.)
import os
import socket
from itertools import repeat

from .._guest.in_c import calling
from .._http import Connection
from .settings import Settings

_sockets: dict["Link", socket.socket] = {}

# In C, which takes no lock that a lost thread held, and in which no signal's handler runs.
_closing = map(list, map(map, repeat(_socket.socket.close), calling(_sockets.values)))
os.register_at_fork(after_in_child=_closing.__next__)


class Link(Connection):
    def __init__(self, settings: Settings):
        super().__init__(settings.url, settings.token)

    def _connect(self) -> None:
        super()._connect()
        _sockets[self] = self._http.sock
