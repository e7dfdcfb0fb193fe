"""What the tests share."""

import time


def until(condition, seconds=60, what="the condition"):
    """Wait for a truthy answer and return it. The limit only ends a test that would hang."""
    deadline, pause = time.monotonic() + seconds, 0.05
    while not (answer := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.4)  # asking takes time from what is being waited for
    return answer
