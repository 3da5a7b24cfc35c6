"""Runs the programs in jobs/, which take commands on stdin and measure themselves."""

import re
from pathlib import Path

from harness import Job, wait_until

PATIENCE = 300  # Seconds. JAX takes its time over a large trace.


class AskedJob(Job):
    def __init__(self, folder, name, *arguments, **options):
        super().__init__(folder, Path(__file__).parent / f"jobs/{name}.py", *arguments, **options)

    def ask(self, command):
        """Gives the number that the job prints after `answer`."""
        answered = len(self._answers())
        self.send(command)
        wait_until(lambda: self._answers()[answered:] or not self.running, command, PATIENCE)
        assert self.running, self.output
        return float(self._answers()[answered])

    def _answers(self):
        return re.findall(r"^answer (\S+)\n", self.output, re.MULTILINE)
