"""The Temporal SDK's own metrics, on the same endpoint as ours and with bounded labels."""

import re
import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import accumulate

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
_MOST_SERIES = 200  # for each metric; whoever can reach Temporal chooses workflow types
_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60, 600, 3600)
_KINDS = {
    runtime.BUFFERED_METRIC_KIND_COUNTER: "counter",
    runtime.BUFFERED_METRIC_KIND_GAUGE: "gauge",
    runtime.BUFFERED_METRIC_KIND_HISTOGRAM: "histogram",
}

Labels = tuple[tuple[str, str], ...]


class SdkMetrics(Collector):
    def __init__(self) -> None:
        self.buffer = runtime.MetricBuffer(100_000, runtime.MetricBufferDurationFormat.SECONDS)
        self._lock = threading.Lock()
        # For each series: its value, or its sum and then the count in each bucket.
        self._series: dict[tuple[str, str], dict[Labels, list[float]]] = defaultdict(dict)

    def drain(self) -> None:
        with self._lock:
            for update in self.buffer.retrieve_updates():
                metric, attributes, kind = update.metric, update.attributes, _KINDS[update.metric.kind]
                if kind == "histogram" and metric.unit not in ("s", "duration"):
                    continue  # the buckets are for times
                series = self._series[metric.name, kind]
                labels = tuple((name, str(attributes[name])) for name in _LABELS if name in attributes)
                if labels not in series and len(series) >= _MOST_SERIES:
                    labels = ()
                values = series.setdefault(labels, [0.0] * (len(_BOUNDS) + 2 if kind == "histogram" else 1))
                values[0] = update.value + values[0] * (kind != "gauge")
                if kind == "histogram":
                    values[1 + bisect_left(_BOUNDS, update.value)] += 1

    def collect(self) -> Iterator[Metric]:
        self.drain()
        with self._lock:
            found = [_family(name, kind, series) for (name, kind), series in self._series.items()]
        return iter(found)

    def describe(self) -> list[Metric]:
        return []


def _family(given: str, kind: str, series: dict[Labels, list[float]]) -> Metric:
    name = re.sub(r"\W", "_", given).removesuffix("_total") + "_seconds" * (kind == "histogram")
    family = Metric(name, "From the Temporal SDK.", kind)
    for labels, (value, *buckets) in series.items():
        family.add_sample(
            name + {"counter": "_total", "gauge": "", "histogram": "_sum"}[kind], dict(labels), value
        )
        if buckets:
            for bound, count in zip((*_BOUNDS, "+Inf"), accumulate(buckets), strict=True):
                family.add_sample(f"{name}_bucket", dict(labels, le=str(bound)), count)
            family.add_sample(f"{name}_count", dict(labels), sum(buckets))
    return family


@cache
def sdk_metrics() -> SdkMetrics:
    """One for the process, as its runtime is."""
    return SdkMetrics()
