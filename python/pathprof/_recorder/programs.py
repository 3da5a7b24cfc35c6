"""Decides when to listen to launches, which costs the job 4 to 10 microseconds for each."""

import math

from .._job.step_log import FOUND, StepLog
from .finder import Finder
from .launches import Launches
from .places import Places

MAX_RATE = 2500  # Launches a second. So many take 1 to 2% of the loop's time.
BUSY_SECONDS, REST_SECONDS = 2, 20  # After BUSY_SECONDS over that rate, listening stops for a rest.
LEARNING_STEPS = 8  # A job that marks steps is heard for so many, to learn which lines launch.
REVIEW_SECONDS = 2

TOO_MANY = (
    f"The job launches over {MAX_RATE} programs a second, and counting them would slow it. "
    "Call pathprof.step() in its loop."
)


class Programs:
    def __init__(self, steps: StepLog, places: Places):
        self.finder = Finder(steps, places)
        self.launched_at = -math.inf  # The last launch that was heard. A rest counts as one.
        self._steps, self._launches = steps, Launches(self.finder.on_launch)
        self._count = 0
        self._calm_at = self._looked_at = self._reviewed_at = self._rests_until = 0.0
        self._is_needed, self._was_too_busy = True, False

    @property
    def finds_steps(self) -> bool:
        return self._steps.source in (None, FOUND)

    def off(self) -> dict[str, str]:
        """The parts that don't work, with the reason."""
        if obstacle := self._launches.obstacle():
            parts = ["steps", "progress"] if self.finds_steps else ["progress"]
            return dict.fromkeys(parts, obstacle)
        return {"steps": TOO_MANY} if self._was_too_busy and not self._steps.source else {}

    def start(self) -> None:
        self._launches.listen(True)

    def stop(self) -> None:
        self._launches.listen(False)

    def follow(self, now: float, is_late: bool) -> bool:
        """Returns whether a program was launched since the last call."""
        launched, self._count = self._launches.count - self._count, self._launches.count
        if launched <= MAX_RATE * (now - self._looked_at) or self._steps.is_awaited:
            self._calm_at = now
        self._looked_at = now
        is_resting = now < self._rests_until and not self._steps.is_awaited
        if launched or is_resting:
            self.launched_at = now
        wanted = (self._is_needed or is_late) and not is_resting
        if wanted != self._launches.is_listening:
            self._launches.listen(wanted)
        return bool(launched)

    def review(self, now: float) -> None:
        self._is_needed = self.finds_steps or self._steps.in_series < LEARNING_STEPS
        if self._looked_at - self._calm_at >= BUSY_SECONDS:
            self._rests_until, self._was_too_busy = now + REST_SECONDS, True
            self.finder.give_up()
        elif not self.finds_steps or self._launches.obstacle():
            self.finder.give_up()
        elif self._calm_at == self._looked_at and self.launched_at > self._reviewed_at:
            if not self.finder.chosen or now - self._reviewed_at >= REVIEW_SECONDS:
                self._reviewed_at = now
                self.finder.review(now)
                self._was_too_busy &= not self.finder.chosen
