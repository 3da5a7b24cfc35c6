"""Tells the service of a process that is starting, until its agent can. It is lean.

The agent needs JAX's backends, to know its place in the job. A start-up can take many minutes
before that, and can hang or fail.
"""

from __future__ import annotations

import _json
import _socket
import atexit
import os
import time
import types
from itertools import repeat

from .._address import authorization, url_of
from .._errors import Error, Json
from .._guest import hooks, threads
from .._guest.in_c import calling
from .._recorder.recorder import Recorder
from . import kin, last_facts, root
from .arguments import Arguments

FIRST_SECONDS = 0.25  # A process that is over by then has nothing to say until its end.
RETRY_SECONDS, TIMEOUT_SECONDS, EXIT_SECONDS = 1, 10, 1
LEAST_POLL_SECONDS = 0.05
MOST_REPLY_BYTES = 1 << 16

_FAILURES = OSError, ValueError, LookupError, StopIteration, Error
_HOW_TO_READ = {"object_hook": None, "object_pairs_hook": None, "parse_constant": float}
_scan = _json.make_scanner(
    types.SimpleNamespace(strict=True, parse_float=float, parse_int=int, **_HOW_TO_READ)  # type: ignore[arg-type]
)


class Herald:
    def __init__(self, arguments: Arguments, recorder: Recorder):
        self._arguments, self._recorder = arguments, recorder
        self._pid, self._is_retired, self._is_heard = os.getpid(), False, False
        self._sockets: list[_socket.socket] = []

    def start(self) -> None:
        """TLS is not lean, so a service behind it hears of the job only from the agent."""
        if url_of(self._arguments.url).startswith("http://"):
            closing = map(list, map(map, repeat(_socket.socket.close), calling(self._sockets.copy)))
            os.register_at_fork(after_in_child=closing.__next__)
            self._recorder.leave = self.leave
            atexit.register(hooks.listener(self.leave))
            threads.start("herald", self._run)

    def retire(self) -> None:
        self._is_retired = True

    def leave(self) -> None:
        """For the end of the process, which waits only briefly for a silent service."""
        if os.getpid() == self._pid and not self._is_retired:
            self._is_retired = True
            self._recorder.finish()
            is_told = self._send_the_rest(time.monotonic() + EXIT_SECONDS)
            # A program that has met neither JAX nor the service may be no job at all.
            is_job = self._recorder.jax or self._recorder.facts.was_heard()
            if not is_told and is_job and self._recorder.has_failed:
                last_facts.leave(self._recorder.facts, self._arguments)

    def _run(self) -> None:
        time.sleep(FIRST_SECONDS)
        connection = None
        while not self._is_retired:
            began = time.monotonic()
            try:
                connection = connection or self._connect(TIMEOUT_SECONDS)
                self._recorder.flush()
                self._poll(connection, self._recorder.facts.message(self._is_heard))
                self._is_heard = True
            except _FAILURES:
                self._close(connection)
                self._is_heard, connection = False, None
                time.sleep(RETRY_SECONDS)  # It is for the agent to say that the service is away.
            time.sleep(max(began + LEAST_POLL_SECONDS - time.monotonic(), 0))
        self._close(connection)

    def _send_the_rest(self, deadline: float) -> bool:
        """Returns whether the service has them, or has said that it wants none."""
        connection, facts = None, self._recorder.facts
        try:
            connection = self._connect(EXIT_SECONDS / 2)
            while time.monotonic() < deadline:
                is_last = facts.is_all_told()
                if not self._poll(connection, facts.message(True), is_last) or is_last:
                    return True
        except _FAILURES as error:
            if hooks.is_jobs(error):
                raise
        finally:
            self._close(connection)
        return facts.is_all_told()

    def _poll(self, connection: _socket.socket, facts: Json, leaving: bool = False) -> bool:
        names = {"agent": self._recorder.facts.agent, "target": self._arguments.target_name}
        names |= kin.fields()
        fields = {**names, "host": self._arguments.host_name, "facts": facts, "leaving": leaving}
        facts["more"] |= self._is_retired and not leaving  # So that the answer is not held.
        status, answer = self._post(connection, _encode(fields).encode())
        if status == 409:  # The target has its hosts, and this process is none of them.
            self._is_retired = True
            return False
        if status != 200:
            raise ValueError(status)
        self._recorder.facts.on_answer(facts, _scan(answer.decode(), 0)[0])
        return True

    def _post(self, connection: _socket.socket, body: bytes) -> tuple[int, bytes]:
        authority, slash, prefix = self._address().partition("/")
        headers = {
            "Host": authority,
            "Content-Length": len(body),
            "Content-Type": "application/json",
        }
        headers |= authorization(self._arguments.token)
        rows = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        connection.sendall(
            f"POST {slash}{prefix}/agent/v1/start HTTP/1.1\r\n{rows}\r\n".encode() + body
        )
        reply = b""
        while len(reply) < MOST_REPLY_BYTES and (more := connection.recv(MOST_REPLY_BYTES)):
            head, found, answer = (reply := reply + more).partition(b"\r\n\r\n")
            length = head.lower().partition(b"content-length:")[2].partition(b"\r")[0]
            if found and len(answer) >= int(length):
                return int(head.split()[1]), answer
        raise ConnectionError

    def _address(self) -> str:
        return url_of(self._arguments.url).removeprefix("http://")

    def _connect(self, timeout: float) -> _socket.socket:
        authority = self._address().partition("/")[0]
        host, _, port = (
            authority.rpartition(":")
            if ":" in authority.rpartition("]")[2]
            else (authority, "", "80")
        )
        found = _socket.getaddrinfo(host.strip("[]").encode(), int(port), 0, _socket.SOCK_STREAM)
        for family, kind, _, _, address in found:
            low = _socket.socket(family, kind)
            connection = _socket.socket(family, kind, 0, root.out_of_the_way(low.detach()))
            self._sockets.append(connection)
            connection.settimeout(timeout)
            if connection.connect_ex(address) == 0:
                return connection
            self._close(connection)
        raise ConnectionError

    def _close(self, connection: _socket.socket | None) -> None:
        if connection:
            connection.close()
            self._sockets.remove(connection)


def _encode(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f'"{key}":{_encode(each)}' for key, each in value.items()) + "}"
    return _json.encode_basestring_ascii(value) if isinstance(value, str) else str(value).lower()
