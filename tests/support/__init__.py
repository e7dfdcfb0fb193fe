"""What the tests share."""

import time


def until(condition, seconds=60, what="the condition"):
    """Wait for a truthy answer and return it. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.05)
    return answer
