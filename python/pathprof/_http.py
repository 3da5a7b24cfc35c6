"""A kept connection to the service. It is always direct: proxy variables play no part."""

import contextlib
import http.client
import json
import random
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ._address import DEFAULT_URL, authorization, url_of
from ._errors import Error, Json

MAX_REPLY_BYTES = 64 << 20

_jitter = random.SystemRandom()  # The shared generator is the job's, and may be seeded.


class Refusal(Error):
    """The service answered, with an error status."""

    status = 0


class Connection:
    """For one thread at a time. Every request must be safe to repeat."""

    def __init__(self, url: str | None = None, token: str | None = None):
        self.url, self._token = url_of(url), token
        self._http, self._prefix = _parse(self.url)

    def call(self, method: str, path: str, body: Json | None = None, **options: Any) -> Any:
        """Sends and returns JSON. An empty reply gives None."""
        data = None if body is None else json.dumps(body).encode()
        with self.open(method, path, data, **options) as response:
            reply = response.read(MAX_REPLY_BYTES)
            return json.loads(reply) if reply else None

    @contextlib.contextmanager
    def open(
        self,
        method: str,
        path: str,
        body: Iterable[memoryview] | bytes | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 30,
    ) -> Iterator[http.client.HTTPResponse]:
        """Gives a successful response, or raises Error. `timeout` bounds each silence."""
        headers = {
            "Content-Type": "application/json",
            **authorization(self._token),
            **(headers or {}),
        }
        try:
            response = self._exchange(method, self._prefix + path, body, headers, timeout)
            if response.status >= 300:
                raise _refusal(response)
            yield response
        except BaseException as error:
            self.close()
            if isinstance(error, OSError | http.client.HTTPException | json.JSONDecodeError):
                hint = "Check that `pathprof serve` runs there, or set PATHPROF_URL."
                raise Error("unreachable", f"no answer from {self.url}: {error}", hint) from None
            raise

    def close(self) -> None:
        self._http.close()

    def _connect(self) -> None:
        self._http.connect()  # This sets TCP_NODELAY.

    def _exchange(
        self, method: str, path: str, body: Any, headers: dict[str, str], timeout: float
    ) -> http.client.HTTPResponse:
        self._http.timeout = timeout
        if self._http.sock:
            # The service may have closed a kept connection, which shows only when it is used.
            with contextlib.suppress(ConnectionError):
                self._http.sock.settimeout(timeout)
                return self._send(method, path, body, headers)
            self.close()
        self._connect()
        return self._send(method, path, body, headers)

    def _send(
        self, method: str, path: str, body: Any, headers: dict[str, str]
    ) -> http.client.HTTPResponse:
        # A refused upload breaks the pipe, and the reply still says why.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            self._http.request(method, path, body, headers)
        return self._http.getresponse()


def retry_pause(failures: int) -> float:
    """Seconds to wait after that many failures in a row, spread so that hosts don't crowd."""
    return min(0.05 * 2.0 ** min(failures, 6), 2) * _jitter.uniform(0.5, 1)


def _parse(url: str) -> tuple[http.client.HTTPConnection, str]:
    with contextlib.suppress(ValueError, http.client.InvalidURL):
        parts = urllib.parse.urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and not parts.username:
            secure = parts.scheme == "https"
            kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
            return kind(parts.hostname, parts.port or kind.default_port), parts.path
    hint = f"Write it like {DEFAULT_URL}, and give a token by PATHPROF_TOKEN."
    raise Error("invalid_url", "the service's address is not an http:// or https:// URL", hint)


def _refusal(response: http.client.HTTPResponse) -> Refusal:
    try:
        problem = json.loads(response.read(1 << 16))
        refusal = Refusal(problem["code"], problem["detail"], problem.get("hint"))
    except (ValueError, LookupError, TypeError):
        hint = "That is not pathprof's answer: check the URL, and any proxy in between."
        refusal = Refusal("http_error", f"HTTP {response.status} {response.reason}", hint)
    refusal.status = response.status
    return refusal
