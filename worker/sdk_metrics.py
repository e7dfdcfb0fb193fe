"""The Temporal SDK's own metrics, on the same endpoint as ours and with bounded labels."""

import re
import threading
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from temporalio import runtime

_LABELS = (
    "task_queue",
    "operation",
    "status_code",
    "activity_type",
    "workflow_type",
    "worker_type",
    "poller_type",
)
_NO_LABELS = ("",) * len(_LABELS)
_MOST_SERIES = 200  # for each metric; whoever can reach Temporal chooses workflow types
_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60, 600, 3600)
_KINDS: dict[int, tuple[Callable[..., Any], str]] = {
    runtime.BUFFERED_METRIC_KIND_COUNTER: (Counter, "inc"),
    runtime.BUFFERED_METRIC_KIND_GAUGE: (Gauge, "set"),
    runtime.BUFFERED_METRIC_KIND_HISTOGRAM: (partial(Histogram, unit="seconds", buckets=_BOUNDS), "observe"),
}


class SdkMetrics(Collector):
    def __init__(self) -> None:
        self.buffer = runtime.MetricBuffer(100_000, runtime.MetricBufferDurationFormat.SECONDS)
        self._lock, self._registry = threading.Lock(), CollectorRegistry()
        self._metrics: dict[str, tuple[Any, set[tuple[object, ...]]]] = {}  # each with the labels it has had

    def drain(self) -> None:
        with self._lock:
            for update in self.buffer.retrieve_updates():
                name, (kind, verb) = re.sub(r"\W", "_", update.metric.name), _KINDS[update.metric.kind]
                if verb == "observe" and update.metric.unit not in ("s", "duration"):
                    continue  # the buckets are for times
                if name not in self._metrics:
                    self._metrics[name] = kind(name, "From the SDK.", _LABELS, registry=self._registry), set()
                metric, known = self._metrics[name]
                labels = tuple(update.attributes.get(label, "") for label in _LABELS)
                known.add(labels := labels if labels in known or len(known) < _MOST_SERIES else _NO_LABELS)
                getattr(metric.labels(*labels), verb)(update.value)

    def collect(self) -> Iterable[Metric]:
        self.drain()
        return self._registry.collect()


@cache
def sdk_metrics() -> SdkMetrics:
    """One for the process, as its runtime is."""
    return SdkMetrics()
