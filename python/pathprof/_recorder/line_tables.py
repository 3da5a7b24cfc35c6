"""Finds an instruction's line in a code object's `co_linetable`.

CPython's own reader trusts the table, and one from another process's memory could crash it.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    Spans = Iterator[tuple[int, int | None]]  # Bytes of bytecode, and the change of line for them.


def line_at(table: bytes, first_line: int, offset: int) -> int | None:
    line = first_line
    for size, change in _spans(table) if sys.version_info >= (3, 11) else _spans_of_3_10(table):
        line += change or 0
        if (offset := offset - size) < 0:
            return None if change is None else line
    return None


def _spans_of_3_10(table: bytes) -> Spans:
    for size, change in zip(table[::2], memoryview(table).cast("b")[1::2], strict=False):
        yield size, None if change == -128 else change


def _spans(table: bytes) -> Spans:
    for at, byte in enumerate(table):
        if byte & 128:  # Only an entry's first byte has this bit.
            size, form = 2 * (byte % 8 + 1), byte >> 3 & 15
            if form in (13, 14):
                yield size, _signed_varint(table[at + 1 : at + 7])
            else:
                yield size, None if form == 15 else max(form - 10, 0)


def _signed_varint(data: bytes) -> int:
    value = 0
    for at, byte in enumerate(data):
        value |= (byte & 63) << 6 * at
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1
