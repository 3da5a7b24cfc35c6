"""What a function's bytecode says about one of its instructions.

`time.sleep`, `lock.acquire` and `block_until_ready` are written in C and have no frame, so only the
calling instruction can tell them apart.
"""

import dis
import sys
from collections.abc import Iterator
from types import CodeType

ENTER = "__enter__"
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


def line_at(code: CodeType, offset: int) -> int:
    for _, end, line in code.co_lines():
        if offset < end and line:
            return line
    return code.co_firstlineno


def callee(code: CodeType, offset: int) -> str | None:
    """The name that the instruction calls, if that is plain from the few before it."""
    earlier = _backwards(code, offset)
    name, count = next(earlier, ("", 0))
    if name in ("BEFORE_WITH", "SETUP_WITH"):
        return ENTER
    if name not in _CALLS:
        return None
    arguments = count + name.endswith("_KW")  # The keywords' names are on the stack too.
    for name, argument in earlier:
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


def loop_around(code: CodeType, offset: int) -> range | None:
    """The lines of the outermost loop that holds the instruction."""
    loop = None
    for instruction in dis.get_instructions(code):
        if instruction.opname == "PUSH_EXC_INFO" and sys.version_info >= (3, 12):
            break  # The handlers come last, and jump back without being loops.
        jumps = instruction.opcode in dis.hasjrel or instruction.opcode in dis.hasjabs
        if jumps and instruction.argval <= offset <= instruction.offset:
            loop = min(instruction.argval, loop[0] if loop else offset), instruction.offset
    if loop is None:
        return None
    lines = {at: line for at, _, line in code.co_lines() if line and loop[0] <= at <= loop[1]}
    return range(min(lines.values()), max(lines.values()) + 1) if lines else None


def _stack_effect(name: str, argument: int) -> int:
    if name == "CALL" and sys.version_info[:2] == (3, 11):
        return -1 - argument  # There, `dis` counts the arguments under PRECALL.
    opcode = dis.opmap[name]
    return dis.stack_effect(opcode, argument if opcode >= dis.HAVE_ARGUMENT else None)


def _backwards(code: CodeType, offset: int) -> Iterator[tuple[str, int]]:
    """The name and argument of the instruction, and of those before it."""
    raw, found = code.co_code, 0
    while offset >= 0 and found < MOST_ARGUMENT_INSTRUCTIONS:
        if (name := dis.opname[raw[offset]]) != "CACHE":
            is_wide = offset > 0 and raw[offset - 2] == dis.EXTENDED_ARG
            found += 1
            yield name, raw[offset + 1] | (raw[offset - 1] << 8 if is_wide else 0)
        offset -= 2
