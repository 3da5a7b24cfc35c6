"""Sets apart the samples of steps that took far too long, and says what a normal step does there.

A gap between two marks is not a step's time: the loop may run ahead of its devices and then wait
for them. Such a wait is made up for by quick steps before or after it, which give it *credit*.
Only what exceeds the usual pace and that credit is lost.
"""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .._agent.step_log import DISPATCH_DEPTH, StepLog
from .._errors import Json
from . import gil, places, text
from .tally import Sample, Tally

LEAST_LOST_SECONDS = 0.1
FIRST_STEPS = 12  # They are never long.
BUILDING_LEAD = 34  # So many steps may be quick only because the devices' queue was empty.
SETTLED = BUILDING_LEAD + 14
LEAST_EARLY_PACE = 0.02  # Until the job has settled, a quicker step may be a mere dispatch.
USUAL_SECONDS = 60  # How much of the normal steps' samples is remembered.
MAX_GROUPS = 8
MAX_WAITING = 16


def usual_pace(marks: Sequence[float], count: int) -> float | None:
    """The seconds that a step takes when nothing holds it up. `count` steps have begun in all.

    No burst is longer than the devices' queue, so a mean over that many steps includes its wait.
    The lower quartile of such means leaves the pauses out.
    """
    skipped = BUILDING_LEAD if count >= SETTLED else 2
    first = max(skipped - (count - len(marks)), 0)
    if (steps := len(marks) - 1 - first) < 1:
        return None
    width = min(DISPATCH_DEPTH, steps) if count >= SETTLED else max(steps // 4, 1)
    starts = range(first, len(marks) - width, steps // 24 + 1)
    means = sorted((marks[start + width] - marks[start]) / width for start in starts)
    return means[len(means) // 4]


def credit(marks: Sequence[float], start: float, end: float, pace: float) -> float:
    """How far ahead of that pace the loop had run before the gap, or ran after it."""
    first, last = bisect.bisect_left(marks, start), bisect.bisect_left(marks, end)
    before = reversed(marks[max(first - DISPATCH_DEPTH, 0) : first])
    after = marks[last + 1 : last + 1 + DISPATCH_DEPTH]
    leads = itertools.chain(
        (steps * pace - (start - mark) for steps, mark in enumerate(before, 1)),
        (steps * pace - (mark - end) for steps, mark in enumerate(after, 1)),
    )
    return max(max(leads, default=0), 0)


@dataclass
class _Gap:
    start: float
    step: int
    seen_at: float  # When it was last known to be open.
    end: float = math.inf
    tally: Tally = field(default_factory=Tally)


@dataclass
class _Group:
    """Long steps that have their leading place in common."""

    count: int = 0
    step: int = 0
    ended: float = 0
    pace: float = 0
    longest: float = 0
    lost: float = 0
    programs: bool = False
    tally: Tally = field(default_factory=Tally)
    usual: Tally = field(default_factory=Tally)

    def to_json(self) -> Json:
        return {
            "type": "long_step",
            "count": self.count,
            "step": self.step,
            "ms": text.ms(self.tally.seconds),
            "usual_ms": round(self.pace * 1000, 3),
            "lost_ms": text.ms(self.lost),
            "longest_ms": text.ms(self.longest),
            **self.tally.to_json(self.usual),
            **({"programs": True} if self.programs else {}),
        }


class LongSteps:
    def __init__(self, steps: StepLog):
        self.pace: float | None = None
        self.longest_wait = 0.0  # Of the recent gaps that were normal.
        self._steps = steps
        self._paced_at, self._paced_count, self._series = -math.inf, 0, steps.series
        self._open: _Gap | None = None
        self._ended: list[_Gap] = []  # They wait for the steps that may give them credit.
        self._usual = Tally()
        self._groups: dict[tuple[object, bool], _Group] = {}

    def add(self, sample: Sample) -> None:
        if self._series != self._steps.series:
            self._series, self._open, self._ended, self.pace = self._steps.series, None, [], None
        if gap := self._gap_at(sample.at):
            gap.tally.add(sample)

    def catch_up(self, now: float) -> None:
        patience = min(DISPATCH_DEPTH * (self.pace or 0), 1)
        ripe = [gap for gap in self._ended if now - gap.end >= patience]
        if ripe or (
            self._steps.count != self._paced_count and now >= self._paced_at + self._calm()
        ):
            gil.share()
            self._paced_at, self._paced_count = now, self._steps.count
            self.pace = usual_pace(self._steps.marks(), self._steps.in_series)
        for _ in ripe:
            gil.share()
            self._settle(self._ended.pop(0))

    def _calm(self) -> float:
        """For how many seconds the pace is good enough."""
        return 3 if self._paced_count >= 2 * SETTLED else 0

    def take_events(self) -> Iterator[tuple[float, Json]]:
        groups, self._groups = self._groups, {}
        return ((group.ended, group.to_json()) for group in groups.values())

    def _gap_at(self, moment: float) -> _Gap | None:
        marks, gap = self._steps.live_marks, self._open
        index = bisect.bisect_right(marks, moment)
        if index and gap and marks[index - 1] <= gap.start:
            gap.seen_at = moment
            return gap
        if gap:
            following = bisect.bisect_right(marks, gap.start)
            is_forgotten = following == 0 or following == len(marks)
            gap.end = gap.seen_at if is_forgotten else marks[following]
            self._close(gap)
        step = self._steps.count - (len(marks) - index)
        self._open = _Gap(marks[index - 1], step, moment) if index else None
        return self._open

    def _close(self, gap: _Gap) -> None:
        pace = self.pace or math.inf
        if gap.end - gap.start >= max(2 * pace, pace + LEAST_LOST_SECONDS):
            self._ended = [*self._ended[-MAX_WAITING:], gap]
        elif self.pace is not None:
            self._note_usual(gap)

    def _note_usual(self, gap: _Gap) -> None:
        self._usual.merge(gap.tally)
        self.longest_wait = max(self.longest_wait, gap.end - gap.start)
        if self._usual.seconds > 2 * max(USUAL_SECONDS, DISPATCH_DEPTH * (self.pace or 0)):
            self._usual = self._usual.scaled_to(self._usual.seconds / 2)
            self.longest_wait = max(self.longest_wait * 0.75, gap.end - gap.start)

    def _settle(self, gap: _Gap) -> None:
        pace, length = self.pace, gap.end - gap.start
        step = gap.step - (self._steps.count - self._steps.in_series)
        if not pace or step <= FIRST_STEPS or self._steps.is_disturbed(gap.start, gap.end):
            return
        if step < SETTLED and pace < LEAST_EARLY_PACE:
            return
        tally = gap.tally.scaled_to(length)
        gil.share()
        drained = self._rare_waits(tally)
        queued = max(
            credit(self._steps.marks(), gap.start, gap.end, pace),
            drained if step < SETTLED else min(drained, DISPATCH_DEPTH * pace),
        )
        gil.share()
        if length - pace - queued < max(LEAST_LOST_SECONDS, pace + queued):
            self._note_usual(gap)
        else:
            self._note_long(gap, tally, pace, queued)

    def _rare_waits(self, tally: Tally) -> float:
        """A wait for the devices on a line where steps seldom wait is for the queue to drain."""
        return sum(
            seconds
            for place, seconds in tally.places.items()
            if place.kind in places.ON_DEVICES
            and self._usual.places.get(place, 0) <= self._usual.seconds / 10
        )

    def _note_long(self, gap: _Gap, tally: Tally, pace: float, queued: float) -> None:
        usual, lost = self._usual.scaled_to(pace), tally.seconds - pace - queued
        for place in tally.leaders():
            if place.kind in places.ON_DEVICES:
                share = min(tally.places[place], queued)
                usual.places[place] = usual.places.get(place, 0) + share
                queued -= share
        leader = tally.leaders(usual)[0]
        computing = tally.launching + tally.seconds_in(*places.ON_DEVICES)
        programs = tally.launching > 0.25 and computing >= tally.seconds / 2
        key = (places.GC if leader.kind == places.GC else leader[:3], programs)
        if key not in self._groups and len(self._groups) >= MAX_GROUPS:
            del self._groups[min(self._groups, key=lambda other: self._groups[other].lost)]
        group = self._groups.setdefault(key, _Group(programs=programs))
        group.count, group.step, group.ended, group.pace = group.count + 1, gap.step, gap.end, pace
        group.longest, group.lost = max(group.longest, tally.seconds), group.lost + lost
        group.tally.merge(tally)
        group.usual.merge(usual)
