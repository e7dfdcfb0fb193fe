"""Time several things in turns, so that a machine whose speed drifts treats them alike."""

import time
from collections.abc import Callable, Sequence
from statistics import median


def medians_ms(calls: Sequence[Callable[[], object]], turns: int, rest_seconds: float = 0) -> list[float]:
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(turns):
        for call, own in zip(calls, times, strict=True):
            time.sleep(rest_seconds)
            began = time.perf_counter()
            call()
            own.append(1000 * (time.perf_counter() - began))
    return [median(own) for own in times]
