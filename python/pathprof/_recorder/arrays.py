"""The live device arrays by the line that made them, from JAX's own profile of them.

The profile holds no reference to an array, as a list of them would. Its format is pprof's.
"""

import base64
import collections
import gzip
from collections.abc import Iterator

from .._errors import Error, Json
from .._job import jax_api
from . import text
from .owners import USER, owner_of

MAX_LINES = 64
MAX_PROFILE_BYTES = 2_900_000  # Under 4 MB in base64.
ATTEMPTS = 3
ELSEWHERE = "outside the job's own code", ""

Place = tuple[str, str]  # A function, and its FILE:LINE.
Message = dict[int, list[int | bytes]]  # The values of each field, by its number.


def profile() -> Json:
    packed = gzip.compress(_heap_profile())
    if len(packed) > MAX_PROFILE_BYTES:
        raise Error(
            "too_large", f"the profile takes {len(packed)} bytes, which is too many to send"
        )
    return {"pprof": base64.b64encode(packed).decode()}


def by_line() -> Json:
    sizes: collections.Counter[Place] = collections.Counter()
    counts: collections.Counter[Place] = collections.Counter()
    for place, count, size in _buffers(_parse(_heap_profile())):
        sizes[place] += size
        counts[place] += count
    lines = [
        {"function": place[0], "source": place[1], "bytes": size, "arrays": counts[place]}
        for place, size in sizes.most_common(MAX_LINES)
    ]
    return {"bytes": sizes.total(), "arrays": counts.total(), "lines": lines}


def _heap_profile() -> bytes:
    backend = jax_api.find("jax._src.xla_bridge", "_default_backend")
    if backend is None:
        raise Error("target_error", "JAX has shut its backend down, as it does when the job exits")
    for _ in range(ATTEMPTS - 1):
        try:
            return bytes(backend.heap_profile())
        except RuntimeError:
            pass  # An array was donated while it was being measured.
    return bytes(backend.heap_profile())


def _buffers(pprof: Message) -> Iterator[tuple[Place, int, int]]:
    """The place, count and bytes of each sample of arrays. The others are of programs."""
    strings = [value.decode(errors="replace") for value in pprof[6] if isinstance(value, bytes)]
    functions = {_number(function, 1): function for function in _messages(pprof, 5)}
    users = {}
    for location in _messages(pprof, 4):
        for line in _messages(location, 4):
            function = functions[_number(line, 1)]
            name, file = strings[_number(function, 2)], strings[_number(function, 4)]
            if owner_of(file) == USER:
                source = text.source(file, _number(line, 2))
                users[_number(location, 1)] = text.clean(name.rpartition(".")[2]), source
    for sample in _messages(pprof, 2):
        if any(strings[_number(label, 2)] == "buffer" for label in _messages(sample, 3)):
            place = next((users[at] for at in _numbers(sample, 1) if at in users), ELSEWHERE)
            count, size = _numbers(sample, 2)
            yield place, count, size


def _parse(data: bytes) -> Message:
    """pprof has only two kinds of field: numbers, and those with a length."""
    message: Message = collections.defaultdict(list)
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        value, at = _varint(data, at)
        has_length = tag & 7 == 2
        message[tag >> 3].append(data[at : at + value] if has_length else value)
        at += value * has_length
    return message


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _messages(message: Message, field: int) -> Iterator[Message]:
    return (_parse(value) for value in message[field] if isinstance(value, bytes))


def _numbers(message: Message, field: int) -> Iterator[int]:
    for value in message[field]:
        if isinstance(value, int):
            yield value
            continue
        at = 0
        while at < len(value):
            number, at = _varint(value, at)
            yield number


def _number(message: Message, field: int) -> int:
    return next(_numbers(message, field), 0)
