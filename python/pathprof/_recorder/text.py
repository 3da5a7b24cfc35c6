"""Fits the job's text and our times to the protocol."""

import functools

from .._guest import credentials

NAME_BYTES, SOURCE_BYTES, SENTENCE_BYTES = 128, 256, 512


def clean(text: str, limit: int = NAME_BYTES) -> str:
    return _encode(text[:limit])[:limit].decode(errors="ignore")


def quote(text: str, limit: int) -> str:
    """For text that the job has put together, and so may hold credentials."""
    return clean(credentials.remove(text), limit)


@functools.lru_cache(maxsize=256)
def thread_name(name: str) -> str:
    return quote(name, NAME_BYTES)


def source(file: str, line: int) -> str:
    """The end of a path says more than its start."""
    return _encode(f"{file[-SOURCE_BYTES:]}:{line}")[-SOURCE_BYTES:].decode(errors="ignore")


def ms(seconds: float) -> int:
    return max(round(seconds * 1000), 0)


def _encode(text: str) -> bytes:
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    return text.encode()
