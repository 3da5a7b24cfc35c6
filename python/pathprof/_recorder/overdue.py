"""Whether the next step is overdue, and when the stacks are therefore worth taking."""

from .._job.step_log import StepLog
from .long_steps import LongSteps

LEAST_SECONDS, LEAST_STEPS = 2, 5
LONGEST_NORMAL_SECONDS = 30  # Up to that, a wait such as the job often makes is not overdue.


class Overdue:
    def __init__(self, steps: StepLog, long_steps: LongSteps, stall_after: float | None):
        self._steps, self._long_steps, self._stall_after = steps, long_steps, stall_after
        self._taken = (0, 0.0)  # For which step, and after how long a wait.

    def holds(self, now: float) -> bool:
        normal = min(1.5 * self._long_steps.longest_wait, LONGEST_NORMAL_SECONDS)
        limit = max(LEAST_SECONDS, LEAST_STEPS * (self._long_steps.pace or 0), normal)
        if self._stall_after:
            limit = min(limit, self._stall_after / 2)
        return self._steps.waited(now) >= limit

    def wants_stacks(self, now: float) -> bool:
        """True once as a step becomes overdue, and again each time that the wait has doubled."""
        if self._stall_after == 0 or not self.holds(now):
            return False
        step, waited = self._steps.count, self._steps.waited(now)
        if step == self._taken[0] and waited < 2 * self._taken[1]:
            return False
        self._taken = step, waited
        return True
