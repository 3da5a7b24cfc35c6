"""Which markers begin a step. Those that share a step_num are parts of one."""

import numbers
import weakref

from .._guest.faults import ignoring

MOST_PARTS = 256  # After that many, the number is taken to say nothing, and each marker is a step.
LOOKAHEAD = 32  # A thread that loads data may mark a step this long before the loop does.


class Numbering:
    """It runs in every marker, on any thread, so it is quick and takes no lock."""

    def __init__(self) -> None:
        self._last: object = object()
        self._parts = 0
        self._openers: list[tuple[int | None, str]] = [(None, "")] * LOOKAHEAD

    def begins_step(self, name: str, number: object) -> bool:
        if type(number) is not int:
            number = _comparable(number)
        is_part, self._last = number == self._last, number
        if not is_part and isinstance(number, int):
            # The same name with an earlier number is a new step, as when each epoch counts from 0.
            seen, opener = self._openers[number % LOOKAHEAD]
            is_part = seen == number and opener != name
            if not is_part:
                self._openers[number % LOOKAHEAD] = number, name
        self._parts = self._parts + 1 if is_part else 0
        return not is_part or self._parts >= MOST_PARTS


def _comparable(number: object) -> object:
    """With a JAX array, == would wait for a device, and keeping it would hold device memory."""
    if isinstance(number, numbers.Integral):
        return int(number)
    if isinstance(number, float | str):
        return number
    if number is not None:
        with ignoring(TypeError):
            return _Identity(number)
    return object()  # With no number, each marker is a step.


class _Identity:
    """Equal for the same object, which it does not keep alive."""

    def __init__(self, value: object):
        self._value = weakref.ref(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self._value() is other._value() is not None
