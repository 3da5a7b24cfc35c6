"""What a function's bytecode says about one of its instructions.

`time.sleep`, `lock.acquire` and `block_until_ready` are written in C and have no frame, so only the
calling instruction can tell them apart.
"""

from __future__ import annotations

import opcode
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType

ENTER = "__enter__"
MOST_CACHED = 2048
MOST_ARGUMENT_INSTRUCTIONS = 32

_CALLS = ("CALL", "CALL_KW", "CALL_METHOD", "CALL_FUNCTION", "CALL_FUNCTION_KW", "PRECALL")
_IDLE = ("CACHE", "EXTENDED_ARG", "KW_NAMES", "PRECALL", "NOP")
# Each instruction that loads a name, and how many low bits of its argument are flags.
_LOADS = {
    "LOAD_ATTR": int(sys.version_info >= (3, 12)),
    "LOAD_GLOBAL": int(sys.version_info >= (3, 11)),
    "LOAD_METHOD": 0,
    "LOAD_NAME": 0,
}


_LOOPING = [
    number
    for name, number in opcode.opmap.items()
    if number < 256
    and (number in opcode.hasjabs or ("BACKWARD" in name and "NO_INTERRUPT" not in name))
]


class Instruction:
    """`loop` is the first line of the outermost loop around it, or 0."""

    __slots__ = ("callee", "code", "line", "loop")

    def __init__(self, code: CodeType, offset: int):
        self.code = code  # Held so that no other code gets its id.
        self.line, self.callee = _line_at(code, offset), _callee(code, offset)
        self.loop = _loop_around(code, self.line)


_cached: dict[tuple[int, int], Instruction] = {}


def at(code: CodeType, offset: int) -> Instruction:
    """Hashing a code object reads all of it, so `functools.cache` would save little."""
    if (known := _cached.get((id(code), offset))) is None:
        if len(_cached) >= MOST_CACHED:
            _cached.clear()
        known = _cached[id(code), offset] = Instruction(code, offset)
    return known


def names_on_line(code: CodeType, offset: int) -> set[str]:
    """The globals and attributes that the line has loaded so far, and the variables."""
    line, names = _line_at(code, offset), set()
    variables = [*code.co_varnames, *(n for n in code.co_cellvars if n not in code.co_varnames)]
    for where, name, argument in _backwards(code, offset):
        if _line_at(code, where) != line:
            break
        if name in _LOADS:
            names.add(code.co_names[argument >> _LOADS[name]])
        elif name in ("LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_DEREF"):
            is_apart = name == "LOAD_DEREF" and sys.version_info < (3, 11)
            names.add([*(code.co_cellvars if is_apart else variables), *code.co_freevars][argument])
    return names


def has_returned(code: CodeType, offset: int) -> bool:
    """For a frame that has ended: whether it did so without an exception."""
    return opcode.opname[code.co_code[offset]].startswith("RETURN")


def _line_at(code: CodeType, offset: int) -> int:
    for _, end, line in code.co_lines():
        if offset < end and line:
            return line
    return code.co_firstlineno


def _callee(code: CodeType, offset: int) -> str | None:
    """The name that the instruction calls, if that is plain from the few before it."""
    earlier = _backwards(code, offset)
    _, name, count = next(earlier, (0, "", 0))
    if name in ("BEFORE_WITH", "SETUP_WITH"):
        return ENTER
    if name not in _CALLS:
        return None
    arguments = count + name.endswith("_KW")  # The keywords' names are on the stack too.
    for _, name, argument in earlier:
        if name in _IDLE or (name == "PUSH_NULL" and not arguments):
            continue
        if not arguments:
            if name == "LOAD_SPECIAL":
                return ENTER
            return code.co_names[argument >> _LOADS[name]] if name in _LOADS else None
        if "JUMP" in name:
            return None
        arguments -= _stack_effect(name, argument)
    return None


def _loop_around(code: CodeType, line: int) -> int:
    """By lines, so that a handler, which is placed after all else, counts as in its loop."""
    raw, first = code.co_code, 0
    operations = raw[::2]
    if sys.version_info >= (3, 12):  # The handlers jump back without being loops.
        operations = operations.partition(bytes([opcode.opmap["PUSH_EXC_INFO"]]))[0]
    for number in _LOOPING:
        index = -1
        while (index := operations.find(number, index + 1)) >= 0:
            lines = _lines_between(code, _target(raw, 2 * index), 2 * index)
            if lines and min(lines) <= line <= max(lines):
                first = min(first or line, min(lines))
    return first


def _lines_between(code: CodeType, start: int, end: int) -> list[int]:
    return [line for a, b, line in code.co_lines() if line and b > start and a <= end >= start]


def _target(raw: bytes, offset: int) -> int:
    if raw[offset] in opcode.hasjabs:
        return 2 * _argument(raw, offset)
    caches = sys.version_info >= (3, 13)
    return offset + 2 * (1 + caches - _argument(raw, offset))


def _argument(raw: bytes, offset: int) -> int:
    is_wide = offset > 0 and raw[offset - 2] == opcode.EXTENDED_ARG
    return raw[offset + 1] | (raw[offset - 1] << 8 if is_wide else 0)


def _stack_effect(name: str, argument: int) -> int:
    if name == "CALL" and sys.version_info[:2] == (3, 11):
        return -1 - argument  # There, the arguments are counted under PRECALL.
    number = opcode.opmap[name]
    return opcode.stack_effect(number, argument if number >= opcode.HAVE_ARGUMENT else None)


def _backwards(code: CodeType, offset: int) -> Iterator[tuple[int, str, int]]:
    """The offset, name and argument of the instruction, and of those before it."""
    raw, found = code.co_code, 0
    while offset >= 0 and found < MOST_ARGUMENT_INSTRUCTIONS:
        if (name := opcode.opname[raw[offset]]) != "CACHE":
            found += 1
            yield offset, name, _argument(raw, offset)
        offset -= 2
