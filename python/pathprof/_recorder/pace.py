"""How long a step takes when nothing holds it up, judging by when the steps began.

A gap between two marks is not a step's time: the loop may run ahead of its devices and then wait
for them. Such a wait is made up for by quick steps before or after it, which give it *credit*.
"""

import bisect
import itertools
import operator
from collections.abc import Mapping, Sequence

from .._job.step_log import DISPATCH_DEPTH, WARM_UP_STEPS

BUILDING_LEAD = 34  # So many steps may be quick only because the devices' queue was empty.
SETTLED = BUILDING_LEAD + 14
WINDOWS = 24
JITTER = 0.15  # Steps that are quicker by no more than this share are not running ahead.
SLOW_RUN, SLOW_FACTOR = 4, 1.5  # So many gaps in a row, each so far over the mean, are a slowdown.
RECENT = 4 * DISPATCH_DEPTH  # A lead can lower the mean of so many steps by only a fifth.


def usual_pace(marks: Sequence[float], count: int, excess: Mapping[float, float]) -> float | None:
    """`count` steps have begun in all. `excess` has the lengths of known pauses, by their start.

    Each estimate can be too low: the mean if a wait for the devices was taken for a pause, and the
    quartile if such waits are rare.
    """
    forgotten = count - len(marks)
    first = max(WARM_UP_STEPS - forgotten, 0)
    if (steps := len(marks) - 1 - first) < 1:
        return None
    mean = _mean(marks[first:], excess)
    if count < SETTLED:
        return max(mean, _quartile(marks, first, max(steps // 4, 1)))
    return max(mean, _quartile(marks, max(BUILDING_LEAD - forgotten, 0), DISPATCH_DEPTH))


def credit(marks: Sequence[float], start: float, end: float, pace: float) -> tuple[float, float]:
    """How far ahead of that pace the loop had run before the gap, or ran after it.

    The first figure may be mere jitter. The second counts only steps that were clearly quick.
    """
    first, last = bisect.bisect_left(marks, start), bisect.bisect_left(marks, end)
    before = reversed(marks[max(first - DISPATCH_DEPTH, 0) : first])
    after = marks[last + 1 : last + 1 + DISPATCH_DEPTH]
    spans = itertools.chain(
        enumerate((start - mark for mark in before), 1),
        enumerate((mark - end for mark in after), 1),
    )
    leads = [(steps * pace - took, steps) for steps, took in spans]
    clear = (lead for lead, steps in leads if lead > JITTER * steps * pace)
    return max([0, *(lead for lead, _ in leads)]), max(clear, default=0)


def _mean(marks: Sequence[float], excess: Mapping[float, float]) -> float:
    """Without pauses and slowdowns, beside which every normal step would seem to run ahead.

    A long wait for the devices follows quick steps, so it is never part of a run of long gaps.
    """
    steps, seconds = len(marks) - 1, _unpaused(marks, excess)
    if steps < RECENT:
        return seconds / steps
    slow = SLOW_FACTOR * min(seconds / steps, _unpaused(marks[-RECENT - 1 :], excess) / RECENT)
    for first in range(0, steps - SLOW_RUN, SLOW_RUN):
        if marks[first + 1] - marks[first] > slow:
            run = marks[first : first + SLOW_RUN + 1]
            if min(map(operator.sub, run[1:], run)) > slow:
                seconds -= run[-1] - run[0] - sum(excess.get(start, 0) for start in run[:-1])
                steps -= SLOW_RUN
    return seconds / steps


def _unpaused(marks: Sequence[float], excess: Mapping[float, float]) -> float:
    return marks[-1] - marks[0] - sum(s for start, s in excess.items() if start >= marks[0])


def _quartile(marks: Sequence[float], first: int, width: int) -> float:
    """The lower one, of the mean paces of runs of `width` steps."""
    steps = len(marks) - 1 - first
    width = min(width, steps)
    starts = range(first, len(marks) - width, steps // WINDOWS + 1)
    means = sorted((marks[start + width] - marks[start]) / width for start in starts)
    return means[len(means) // 4]
