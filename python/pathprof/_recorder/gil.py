"""Keeps the recorder's turns with the GIL short, since the job stands still during each."""

import time

TURN_SECONDS = 50e-6
PAUSE_SECONDS = 100e-6  # Long enough for a thread that waits for the GIL to wake and take it.

_turn_began = 0.0


def share() -> None:
    """Call it between pieces of work, on the agent's own threads only."""
    if time.monotonic() - _turn_began > TURN_SECONDS:
        pause()


def pause() -> None:
    global _turn_began
    time.sleep(PAUSE_SECONDS)
    _turn_began = time.monotonic()
