"""Reads a stack out of the memory of a process that runs the same interpreter as we do.

The process runs on meanwhile, so any address may be stale. Each read is a system call, which fails
where a pointer would crash, and each walk and size has a limit.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import sys
from collections import namedtuple
from types import CodeType

from . import line_tables

MAX_FRAMES, MAX_THREADS, MAX_MAPPINGS = 64, 1024, 65_536
MAX_TEXT, MAX_LINE_TABLE = 1024, 65_536
ATTEMPTS = 5  # A process that is busy with short calls spoils most.

Line = tuple[str, str, int]
Frame = tuple[int, int, int]  # Its address, its code's, and its instruction.

# Offsets in CPython's structures on 64-bit Linux. A path is followed pointer by pointer.
_Layout = namedtuple(
    "_Layout",
    "path_to_threads path_to_frame"  # From `_PyRuntime`, and from a thread.
    " caller code instruction owner"  # In a frame.
    " file name line_table first_line bytecode"  # In a code object.
    " ascii unicode",  # Where a string's characters begin.
)
_LAYOUTS = {
    (3, 10): _Layout((40, 8), (24,), 24, 32, 96, None, 104, 112, 120, 40, None, 48, 72),
    (3, 11): _Layout((48, 16), (56, 8), 48, 32, 56, 69, 112, 120, 136, 72, 184, 48, 72),
    (3, 12): _Layout((48, 72), (56, 0), 8, 0, 56, 70, 112, 120, 136, 68, 192, 40, 56),
    (3, 13): _Layout((640, 7344), (72,), 8, 0, 56, 70, 112, 120, 136, 68, 200, 40, 56),
    (3, 14): _Layout((816, 7344), (72,), 8, 0, 56, 74, 112, 120, 136, 68, 208, 40, 56),
}
_NEXT_THREAD, _TYPE, _LENGTH, _CONTENT = 8, 8, 16, 32  # The same in all of them.
_OWNED_BY_C = 3


def of_main_thread(pid: int) -> list[Line]:
    """Raises OSError, OverflowError or ValueError if it can't be read."""
    layout, (start, segment) = _checked_layout(), _our_segment()
    for their_start, _, theirs in _mappings(pid):
        if theirs == segment:
            with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
                return _Interpreter(memory.fileno(), layout, their_start - start).main_stack()
    return []


@functools.cache
def _checked_layout() -> _Layout:
    """The layout, once it has read our own stack rightly. A failure is not cached."""
    if not (layout := _LAYOUTS.get(sys.version_info[:2])):
        raise ValueError("this Python's layout is unknown")
    thread = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))()
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        we = _Interpreter(memory.fileno(), layout, 0)
        frames, real = we.frames(thread)[1:], _real_stack()  # On one line, so that both see it.
        same_stack = list(filter(None, map(we.line, frames)))[:MAX_FRAMES] == real
        same_text = all(we.text(id(text)) == text for text in ("\xe9.", "\u20ac.", "\U00010000."))
        if not (same_stack and same_text and thread in we.threads()):
            raise ValueError("this Python has another layout")
    return layout


def _real_stack() -> list[Line]:
    stack: list[Line] = []
    frame = sys._getframe().f_back
    while frame and len(stack) < MAX_FRAMES:
        stack.append((frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno))
        frame = frame.f_back
    return stack


@functools.cache
def _our_segment() -> tuple[int, list[bytes]]:
    """Where the interpreter's data is mapped. All its statics move with that."""
    for start, end, segment in _mappings(os.getpid()):
        if start <= id(CodeType) < end and segment[-1] != b"0":
            return start, segment
    raise ValueError("the interpreter is in no file")


def _mappings(pid: int) -> list[tuple[int, int, list[bytes]]]:
    """The start and end of each writable one, and its offset, device and inode."""
    with open(f"/proc/{pid}/maps", "rb") as maps:
        rows = [row.split() for row in itertools.islice(maps, MAX_MAPPINGS) if b" rw-p " in row]
    bounds = (row[0].split(b"-") for row in rows)
    return [(int(a, 16), int(b, 16), row[2:5]) for (a, b), row in zip(bounds, rows, strict=True)]


class _Interpreter:
    def __init__(self, memory: int, layout: _Layout, shift: int):
        self._read = functools.partial(os.pread, memory)
        self._at = layout
        self._shift = shift  # From our statics to its own.

    def main_stack(self) -> list[Line]:
        for _ in range(ATTEMPTS):
            try:
                if stack := self._lasting_stack(self.threads()[-1]):
                    return stack
            except (OSError, OverflowError, ValueError):
                continue
        return []

    def _lasting_stack(self, thread: int) -> list[Line]:
        """Only frames that outlast the reading count. The others' code may have been freed."""
        before = self.frames(thread)
        lines = list(map(self.line, before))
        after = self.frames(thread)
        calls = {frame[:2] for frame in after}
        first = next((at for at, frame in enumerate(before) if frame[:2] in calls), len(before))
        callers = len(list(itertools.takewhile(after.__contains__, before[first + 1 :])))
        return list(filter(None, lines[first : first + 1 + callers]))[:MAX_FRAMES]

    def threads(self) -> list[int]:
        """The newest first, so the main thread is last. A fork keeps only the one that forked."""
        thread = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
        thread += self._shift
        for offset in self._at.path_to_threads:
            thread = _number(self._read(8, thread + offset))
        threads = [thread]
        while thread := _number(self._read(8, thread + _NEXT_THREAD)):
            threads.append(thread)
            if len(threads) > MAX_THREADS:
                raise ValueError("the threads have no end")
        return threads

    def frames(self, thread: int) -> list[Frame]:
        """It calls `_read` with no frame in between, so that on our own thread it finds itself."""
        at, address, frames = self._at, thread, []
        for offset in at.path_to_frame:
            address = _number(self._read(8, address + offset))
        for _ in range(4 * MAX_FRAMES):  # Each may come with frames that Python hides.
            if not address:
                break
            frame = self._read(max(at.instruction + 8, (at.owner or 0) + 1), address)
            if at.owner is None or _number(frame, at.owner, 1) < _OWNED_BY_C:
                code = _number(frame, at.code) & ~3  # The low bits are a tag.
                frames.append((address, code, _number(frame, at.instruction)))
            address = _number(frame, at.caller)
        return frames

    def line(self, frame: Frame) -> Line | None:
        """None if it is at no line, like the frame that Python puts under an `__init__`."""
        at, (_, address, instruction) = self._at, frame
        code = self._object(address, CodeType, at.line_table + 8)
        # Python 3.10 counts instructions, and later ones point at them.
        offset = instruction - address - at.bytecode if at.bytecode else instruction % 2**32 * 2
        table = self._bytes(_number(code, at.line_table))
        if (line := line_tables.line_at(table, _number(code, at.first_line, 4), offset)) is None:
            return None
        return self.text(_number(code, at.file)), self.text(_number(code, at.name)), line

    def text(self, address: int) -> str:
        """It uses no codec, which Python would have to import."""
        header = self._object(address, str, _CONTENT + 1)
        state = _number(header, _CONTENT, 1)
        width, is_compact, is_ascii = state >> 2 & 7, state & 32, state & 64
        if not is_compact or width not in (1, 2, 4):
            raise ValueError("not a plain string")
        size = min(_number(header, _LENGTH), MAX_TEXT) * width
        data = self._read(size, address + (self._at.ascii if is_ascii else self._at.unicode))
        return "".join(chr(_number(data, at, width)) for at in range(0, size, width))

    def _bytes(self, address: int) -> bytes:
        size = _number(self._object(address, bytes, _CONTENT), _LENGTH)
        return self._read(min(size, MAX_LINE_TABLE), address + _CONTENT)

    def _object(self, address: int, kind: type, size: int) -> bytes:
        data = self._read(size, address)
        if _number(data, _TYPE) != id(kind) + self._shift:
            raise ValueError(f"not a {kind.__name__}")
        return data


def _number(data: bytes, offset: int = 0, size: int = 8) -> int:
    if len(data) < offset + size:
        raise ValueError("the memory ends here")
    return int.from_bytes(data[offset : offset + size], "little")
