"""Prometheus metrics.

A counter moves in the one process that commits the event, so replays count nothing and replicas add up.
Gauges are read from the ledger at each scrape, so every process reports the same.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from signoff.brokers import BrokerJob
from signoff.config.live import LiveConfig
from signoff.ledger import engines, heartbeats
from signoff.ledger.store import Ledger
from signoff.model.errors import LedgerDown
from signoff.model.kinds import KINDS
from signoff.model.state import LATE_EVENTS, OPEN, AuditEvent, State, Status
from signoff.service.core import Service
from signoff.worker.saturation import BrokerGauges, LimitCounts, what_waits
from signoff.worker.sdk_metrics import sdk_metrics

log = structlog.get_logger()

_ENDINGS = [status.value for status in Status if status not in OPEN]
_BUILT_IN_ENDINGS = (Status.PARTIAL, Status.ANSWERED, Status.NOTIFIED)
_DECISION_BUCKETS_SECONDS = (1, 5, 15, 60, 120, 300, 600, 1800, 3600, 4 * 3600, 24 * 3600)


class Metrics:
    def __init__(self, live: LiveConfig) -> None:
        self._live = live
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        counter = partial(Counter, registry=registry)
        self._endings = counter("signoff_proposals", "Proposals that ended.", ["action", "status"])
        self._refusals = counter("signoff_refusals", "Refused attempts, as audited.", ["code"])
        self._escalations = counter("signoff_escalations", "Escalations to backups.")
        self._late = counter("signoff_contradictions", "Late answers that contradict an ending.")
        self._alerts = counter("signoff_alerts", "Actions that ran with an alert.", ["severity"])
        for severity in ("info", "critical"):
            self._alerts.labels(severity)
        self._undelivered = counter(
            "signoff_delivery_failures", "Deliveries that began to fail, or were given up on.", ["channel"]
        )
        for channel in ("webhook", "mail", "slack", "feishu"):
            self._undelivered.labels(channel)
        self._decisions = Histogram(
            "signoff_decision_seconds",
            "From receipt until people approved, rejected or answered.",
            buckets=_DECISION_BUCKETS_SECONDS,
            registry=registry,
        )
        for action in (*live.actions, *KINDS):  # a series that starts at 1 shows no increase
            for status in _ENDINGS:
                if action in KINDS or status not in _BUILT_IN_ENDINGS:
                    self._endings.labels(action, status)
        for code in ("self_approval", "not_eligible", "digest_mismatch", "unverified"):
            self._refusals.labels(code)

    def watch(self, service: Service) -> None:
        self.registry.register(_Gauges(self._live, service.ledger))
        self.registry.register(LimitCounts(service))
        self.registry.register(sdk_metrics())

    def note_the_doors(self, broker_jobs: Sequence[BrokerJob]) -> None:
        self.registry.register(BrokerGauges(broker_jobs))
        Gauge("signoff_api", "1 in a process that serves the API.", registry=self.registry).set(1)

    def render(self) -> bytes:
        return generate_latest(self.registry)

    def observe(self, state: State | None, event: AuditEvent) -> None:
        if event.type == "refused":
            self._refusals.labels(event.data["code"]).inc()
        if state is None:
            return
        if event.data.get("status") in _ENDINGS:
            self._endings.labels(state.request.action, event.data["status"]).inc()
        if event.type in ("approved", "rejected", "answered"):
            self._decisions.observe((state.votes[-1].at - state.received_at).total_seconds())
        elif event.type == "delivery_failed":
            self._undelivered.labels(event.data["channel"]).inc()
        elif event.type == "alerted":
            self._alerts.labels(event.data["severity"]).inc()
        elif event.type == "escalated":
            self._escalations.inc()
        elif event.type in LATE_EVENTS:
            self._late.inc()


class _Gauges(Collector):
    def __init__(self, live: LiveConfig, ledger: Ledger) -> None:
        self._live, self._ledger = live, ledger

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "signoff_config_ok",
            "0 while a broken edit is ignored, or the files can't be read.",
            self._live.is_current and not self._live.problems,
        )
        now = self._ledger.now()
        try:
            with self._ledger.reading() as reader:
                backlog, alive = reader.backlog(now), heartbeats.alive(reader, now)
                waits = what_waits(self._live, reader, now)
                is_read_only = engines.is_read_only(reader.connection)
        except LedgerDown as error:
            log.warning("metrics.incomplete", cause=str(error))
            return  # no figure is better than a zero that looks like good news
        yield from waits
        yield GaugeMetricFamily("signoff_ledger_read_only", "1 while it takes no writes.", is_read_only)
        age = max((now - (backlog.oldest_pending or now)).total_seconds(), 0)
        yield GaugeMetricFamily("signoff_pending_proposals", "Proposals waiting for people.", backlog.pending)
        yield GaugeMetricFamily(
            "signoff_at_risk_proposals", "Those with under a fifth of their time left.", backlog.at_risk
        )
        workers = GaugeMetricFamily("signoff_workers", "Live workers.", labels=["task_queue"])
        for queue in self._live.queues:
            workers.add_metric([queue], alive[queue])
        yield workers
        yield GaugeMetricFamily("signoff_oldest_pending_age_seconds", "Age of the oldest of them.", age)
        yield GaugeMetricFamily(
            "signoff_unknown_proposals", "Proposals whose outcome is unknown.", backlog.unknown
        )
