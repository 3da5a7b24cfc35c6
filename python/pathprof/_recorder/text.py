"""Fits the job's text and our times to the format of facts."""

import _json
import functools
import sys

from .._guest.imports import apart_from_the_job

NAME_BYTES, SOURCE_BYTES, SENTENCE_BYTES = 128, 256, 512
_CREDENTIALS = "pathprof._guest.credentials"


def clean(text: str, limit: int = NAME_BYTES) -> str:
    return _encode(text[:limit])[:limit].decode(errors="ignore")


def quote(text: str, limit: int) -> str:
    """For text that the job has put together, and so may hold credentials.

    What takes them out is not lean. It is loaded with JAX or by `prepare_to_quote`, and until then
    such text is left out.
    """
    remove = getattr(sys.modules.get(_CREDENTIALS), "remove", None)
    return clean(remove(text), limit) if remove else ""


def prepare_to_quote() -> None:
    """For a failure's last words. After Ctrl-C it would make Python forget to die of the signal."""
    if _CREDENTIALS not in sys.modules:
        with apart_from_the_job():
            __import__(_CREDENTIALS)


def thread_name(name: str) -> str:
    is_known = name == "MainThread" or _CREDENTIALS in sys.modules
    return _thread_name(name) if is_known else "a thread"


def path(file: str) -> str:
    """The end of a path says more than its start."""
    if (number := cell_number(file)) is not None:
        return f"Cell In[{number}]"
    return _encode(file[-SOURCE_BYTES:])[-SOURCE_BYTES + 12 :].decode(errors="ignore")


def cell_number(file: str) -> int | None:
    """IPython makes up a file's name for each cell."""
    if file.startswith("<ipython-input-") and file.split("-")[2].isdecimal():
        return int(file.split("-")[2])
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)
    cells: dict[str, int] = getattr(getattr(get_shell(), "compile", None), "_filename_map", {})
    return cells.get(file)


def source(file: str, line: int) -> str:
    return f"{path(file)}:{line}"


def size(text: str) -> int:
    """As it is sent."""
    return len(_json.encode_basestring_ascii(text))


def ms(seconds: float) -> int:
    return max(round(seconds * 1000), 0)


@functools.lru_cache(maxsize=256)
def _thread_name(name: str) -> str:
    return name if name == "MainThread" else quote(name, NAME_BYTES)


def _encode(text: str) -> bytes:
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    return text.encode()
