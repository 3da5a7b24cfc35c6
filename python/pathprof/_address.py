"""Where the service is, and the token for it. It is lean."""

import os

from ._errors import Error

DEFAULT_URL = "http://127.0.0.1:8642"


def url_of(given: str | None) -> str:
    url = (given or os.environ.get("PATHPROF_URL") or DEFAULT_URL).strip().rstrip("/")
    return url if "://" in url else f"http://{url}"


def authorization(given: str | None) -> dict[str, str]:
    """The header, if there is a token."""
    token = (given or _token_from_environment()).strip()
    if not (token.isascii() and token.isprintable()):  # http.client's error would quote it.
        raise Error("unauthorized", "the token must be one line of ASCII text")
    return {"Authorization": f"Bearer {token}"} if token else {}


def _token_from_environment() -> str:
    """A file is read each time, so that a rotated secret takes effect."""
    if token := os.environ.get("PATHPROF_TOKEN"):
        return token
    if path := os.environ.get("PATHPROF_TOKEN_FILE"):
        try:
            with open(path, "rb") as file:
                return file.read().decode(errors="replace").removeprefix("\ufeff")
        except OSError as error:
            raise Error("unauthorized", f"can't read PATHPROF_TOKEN_FILE: {error}") from None
    return os.environ.get("PATHWAYS_PROFILING_AUTH_TOKEN", "")
