"""Metrics of what is held, full or failing, by action and by queue of deliveries."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import product
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from signoff.brokers import BrokerJob
from signoff.config.live import LiveConfig
from signoff.ledger import outbox, waiting
from signoff.ledger.reader import Reader
from signoff.model.format_1 import HoldCode
from signoff.service.channel import DeliveryQueue
from signoff.service.core import Service
from signoff.service.sending import QueueSender

_LIMITS = ("proposals", "checks", "messages", "refusals", "megabytes")


def what_waits(live: LiveConfig, reader: Reader, now: datetime) -> list[Metric]:
    """For the whole gate."""
    held = GaugeMetricFamily("signoff_held_proposals", "Proposals on hold.", labels=["action", "reason"])
    counts = Counter(dict.fromkeys(product(live.actions, get_args(HoldCode)), 0))
    for group in waiting.held(reader.connection, now):
        counts[group.action, group.held_for] += group.count
    for labels, count in counts.items():
        held.add_metric(labels, count)
    queued = GaugeMetricFamily("signoff_queued_deliveries", "Deliveries still to be made.", labels=["queue"])
    age = GaugeMetricFamily("signoff_oldest_delivery_age_seconds", "Age of the oldest.", labels=["queue"])
    usual = [
        "mail",
        "slack",
        "feishu",
        *(DeliveryQueue.of_webhook(name).name for name in live.settings.webhooks),
    ]
    for queue, (count, since) in (dict.fromkeys(usual, (0, now)) | outbox.backlogs(reader)).items():
        queued.add_metric([queue], count)
        age.add_metric([queue], max((now - since).total_seconds(), 0))
    return [held, queued, age]


class HookGauges(Collector):
    """For this worker, and the actions on its task queues."""

    def __init__(self, service: Service, queues: Collection[str]) -> None:
        self._service, self._queues = service, queues

    def collect(self) -> Iterator[Metric]:
        live, labels = self._service.live, ["action", "hook"]
        calls = GaugeMetricFamily("signoff_hook_calls", "Calls under way.", labels=labels)
        capacity = GaugeMetricFamily("signoff_hook_capacity", "How many there may be.", labels=labels)
        failing = GaugeMetricFamily("signoff_hook_failing", "1 while one call probes it.", labels=labels)
        for (action, hook), bulkhead in self._service.bulkheads.items():
            if live.queue_of(action) in self._queues and getattr(live.actions.get(action), hook, None):
                calls.add_metric([action, hook], bulkhead.in_use)
                capacity.add_metric([action, hook], bulkhead.size)
                failing.add_metric([action, hook], bulkhead.is_failing)
        yield from (calls, capacity, failing)


class SenderGauges(Collector):
    """For this worker."""

    def __init__(self, senders: Sequence[QueueSender]) -> None:
        self._senders = senders

    def collect(self) -> Iterator[Metric]:
        calls = GaugeMetricFamily("signoff_delivery_calls", "Deliveries under way.", labels=["queue"])
        capacity = GaugeMetricFamily("signoff_delivery_capacity", "How many there may be.", labels=["queue"])
        for sender in self._senders:
            calls.add_metric([sender.queue.name], sender.bulkhead.in_use)
            capacity.add_metric([sender.queue.name], sender.bulkhead.size)
        yield from (calls, capacity)


class BrokerGauges(Collector):
    """For this API."""

    def __init__(self, jobs: Sequence[BrokerJob]) -> None:
        self._jobs = jobs

    def collect(self) -> Iterator[Metric]:
        labels = ["broker", "destination"]
        up = GaugeMetricFamily("signoff_broker_up", "1 while it is connected.", labels=labels)
        counts = CounterMetricFamily("signoff_broker_messages", "Messages.", labels=[*labels, "outcome"])
        for job in self._jobs:
            up.add_metric([job.broker, job.destination], job.is_up)
            for outcome, count in job.counts.items():
                counts.add_metric([job.broker, job.destination, outcome], count)
        yield from (up, counts)


class LimitCounts(Collector):
    def __init__(self, service: Service) -> None:
        self._allowances = service.allowances

    def collect(self) -> Iterator[Metric]:
        counts = CounterMetricFamily("signoff_rate_limited", "Requests past a limit.", labels=["limit"])
        for limit in _LIMITS:
            counts.add_metric([limit], self._allowances.exceeded[limit])
        yield counts
