"""Waiting on a condition, which is how a test stays both quick and reliable."""

import time

PATIENCE = 60  # Seconds. Only a failing test waits this long, so it can suit a loaded machine.


def wait_until(condition, what=None, timeout=PATIENCE):
    """Returns the first true value of `condition()`. `what` names it in the failure."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s in vain for {what or 'a condition'}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value
