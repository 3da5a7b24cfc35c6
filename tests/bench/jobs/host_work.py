"""The host's share of a step, during which it holds the GIL."""

import time


def work(milliseconds):
    """By the thread's CPU clock: a fixed amount of Python varies by a tenth between processes."""
    end = time.thread_time() + milliseconds / 1000
    while time.thread_time() < end:
        pass
