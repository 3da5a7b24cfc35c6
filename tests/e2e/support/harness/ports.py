"""Loopback ports that tests running side by side can't take from each other."""

import collections
import functools
import socket

# A socket that is bound but not listening refuses connections and keeps the kernel from handing
# its port to anyone else, while a server that sets SO_REUSEADDR can still listen there.
_held = collections.deque()
_MOST_HELD = 128


def hold_port(port):
    holder = socket.socket()
    _held.append(holder)
    if len(_held) > _MOST_HELD:
        _held.popleft().close()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", port))
    return holder.getsockname()[1]


def free_port():
    """A port that refuses connections until the test starts a server on it."""
    return hold_port(0)


@functools.cache
def nowhere():
    """`HOST:PORT` where nothing will ever listen."""
    port = free_port()
    nowhere.holder = _held.pop()
    return f"127.0.0.1:{port}"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
