"""Waiting on a condition. The time limit only keeps a failing test from hanging."""

import time


def until(condition, what=None, timeout_s=90, every_s=0.02):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting: {what() if callable(what) else what}")
        time.sleep(every_s)
    return value
