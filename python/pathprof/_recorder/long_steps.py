"""Sets apart the samples of steps that took far too long, and says what a normal step does there.

A step loses what it takes beyond the usual pace, and beyond the work queued on the devices.
"""

import bisect
import collections
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from .._errors import Json
from .._job.step_log import DISPATCH_DEPTH, StepLog
from . import gil, places, text
from .pace import SETTLED, credit, usual_pace
from .tally import Sample, Tally

LEAST_LOST_SECONDS = 0.1
SAMPLING_ERROR_SECONDS = 0.15
FIRST_STEPS = 12  # So many steps at the start are never reported as long.
LEAST_EARLY_PACE = 0.02  # Until the job has settled, a quicker step may be a mere dispatch.
PACE_SECONDS = 3  # How often the pace of a settled job is worked out again.
USUAL_SECONDS = 60  # How much of the normal steps' samples is remembered.
MOST_QUEUED_STEPS = 4 * DISPATCH_DEPTH  # In steps of a pace that may still be far too low.
MAX_GROUPS = 8
MAX_WAITING = 16


@dataclass
class _Gap:
    start: float
    step: int
    seen_at: float  # When it was last known to be open.
    end: float = math.inf
    excess: float = 0  # The seconds that are no part of the usual pace.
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
        # The latest gaps that were far over the pace, settled or not. The pace omits their excess.
        self._odd: collections.deque[_Gap] = collections.deque(maxlen=64)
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
        age = PACE_SECONDS if self._paced_count >= 2 * SETTLED else 0
        if ripe or (self._steps.count != self._paced_count and now >= self._paced_at + age):
            gil.share()
            self._paced_at, self._paced_count = now, self._steps.count
            excess = {gap.start: gap.excess for gap in self._odd}
            self.pace = usual_pace(self._steps.marks(), self._steps.in_series, excess)
        for _ in ripe:
            gil.share()
            self._settle(self._ended.pop(0))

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
        pace, length = self.pace or 0, gap.end - gap.start
        if length >= max(2 * pace, pace + LEAST_LOST_SECONDS):
            waits = gap.tally.seconds_in(*places.ON_DEVICES) / (gap.tally.seconds or 1) * length
            gap.excess = max(length - pace - min(waits, MOST_QUEUED_STEPS * pace), 0)
            self._ended = [*self._ended[-MAX_WAITING:], gap]
            self._odd.append(gap)
        elif pace:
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
        if (step < SETTLED and pace < LEAST_EARLY_PACE) or not gap.tally.seconds:
            return
        tally = gap.tally.scaled_to(length)
        waits = tally.seconds_in(*places.ON_DEVICES)
        gil.share()
        queued = max(self._queued(gap, tally, pace), waits if step < SETTLED else 0)
        lost = length - pace - queued
        gil.share()
        # Credit is an estimate, but time on the host after the queue has drained is surely lost.
        is_sure = waits >= queued / 2 and min(lost, length - waits) >= pace + queued / 4
        if lost >= LEAST_LOST_SECONDS and (is_sure or lost >= pace + queued):
            gap.excess = lost
            self._note_long(gap, tally, pace, queued)
        else:
            gap.excess = 0
            self._note_usual(gap)

    def _queued(self, gap: _Gap, tally: Tally, pace: float) -> float:
        """How much of the gap may be a wait for work that the devices had queued."""
        waits = {p: s for p, s in tally.places.items() if p.kind in places.ON_DEVICES}
        slight, clear = credit(self._steps.marks(), gap.start, gap.end, pace)
        # A lead can also build up too slowly or too early to show. It then drains on a line that
        # seldom waits, or takes no longer than a normal wait has before.
        seldom = self._usual.seconds / 4
        rare = sum(s for p, s in waits.items() if self._usual.places.get(p, 0) <= seldom)
        waited = sum(waits.values())
        familiar = min(waited, self.longest_wait - pace)
        unseen = max(rare + SAMPLING_ERROR_SECONDS if rare else 0, familiar)
        return max(
            clear, min(slight, waited + SAMPLING_ERROR_SECONDS), min(unseen, DISPATCH_DEPTH * pace)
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
