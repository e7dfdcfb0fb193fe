"""Wire a service to its ledger and to Temporal."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, closing, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import structlog
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter

from signoff.config.live import LiveConfig
from signoff.config.settings import TemporalSettings
from signoff.encryption import encrypting
from signoff.ledger.engines import SERVING_SECONDS
from signoff.ledger.reader import Reader
from signoff.ledger.store import Ledger
from signoff.model.errors import LedgerDown
from signoff.model.state import AuditEvent, State
from signoff.service.access import Leavers
from signoff.service.core import Service
from signoff.service.directory_audit import DirectoryAudit
from signoff.worker import history_keys
from signoff.worker.logs import log_event
from signoff.worker.metrics import Metrics
from signoff.worker.sdk_metrics import sdk_metrics
from signoff.worker.temporal_client import TemporalClient

log = structlog.get_logger()

_UPKEEP_SECONDS = 0.5
_READ_ONLY_SECONDS = 3
_LAST_SIGNALS_SECONDS = 1


@cache
def runtime() -> Runtime:
    forwarding = LogForwardingConfig(logging.getLogger("temporalio.core"))
    logs = LoggingConfig(TelemetryFilter("ERROR", "ERROR"), forwarding)
    return Runtime(telemetry=TelemetryConfig(logging=logs, metrics=sdk_metrics().buffer))


def converter(settings: TemporalSettings) -> DataConverter:
    encryption = settings.encryption
    return encrypting(encryption.keys, use=encryption.use) if encryption else DataConverter.default


async def connect(settings: TemporalSettings, *, lazy: bool) -> TemporalClient:
    """The config's address and namespace go before the SDK's own TEMPORAL_* variables and profiles."""
    options: dict[str, Any] = dict(ClientConfig.load_client_connect_config())
    options["target_host"] = settings.address or options.get("target_host") or "127.0.0.1:7233"
    options["namespace"] = settings.namespace or options.get("namespace") or "default"
    cause = None
    while True:
        try:
            client = await Client.connect(
                **options, runtime=runtime(), data_converter=converter(settings), lazy=lazy
            )
            return TemporalClient(client, settings.task_queue)
        except RuntimeError as error:  # the SDK retries everything but the first connect
            advice = "start it, or set temporal.address or TEMPORAL_ADDRESS; still trying"
            if str(error) != cause:
                log.warning(
                    "temporal.unreachable", address=options["target_host"], advice=advice, cause=str(error)
                )
            cause = str(error)
            await asyncio.sleep(2)


@asynccontextmanager
async def background(work: Coroutine[None, None, None]) -> AsyncIterator[asyncio.Task[None]]:
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


@asynccontextmanager
async def open_service(
    live: LiveConfig, state: Path, workflows: TemporalClient, *, migrate: bool = False
) -> AsyncIterator[tuple[Service, Metrics]]:
    metrics = Metrics(live)
    runtime()  # its metrics can be read only once it exists

    def observe(proposal: State | None, event: AuditEvent) -> None:
        try:
            log_event(proposal, event)
            metrics.observe(proposal, event)
        except Exception:  # it is committed, with other changes whose callers must hear that
            log.exception("event.not_observed", type=event.type)

    url = live.config.ledger_url(state)
    with closing(Ledger(url)) as patient:
        await asyncio.to_thread(patient.prepare, live.settings.deployment, migrate=migrate)
    ledger = Ledger(url, observe, call_seconds=SERVING_SECONDS)
    try:
        await ledger.write(lambda writer: history_keys.remember(writer, live.settings.temporal.encryption))
        ledger.listen(alone=workflows.eager)
        service = Service(live, ledger, workflows, is_checked_for_a_restore=False)
        metrics.watch(service)
        await ledger.set_the_clock()
        await service.refresh()
        await (audit := DirectoryAudit(service)).keep_up()
        async with (
            background(repeat(audit.keep_up)),
            background(repeat(partial(_refresh, service))),
            background(repeat(Leavers(service).revoke)),
            background(_watch_for_read_only(ledger)),
            background(repeat(service.expire_the_overdue)),
            background(repeat(service.make_up_for_lost_signals)),
        ):
            yield service, metrics
        with suppress(LedgerDown, TimeoutError):  # another process makes up for what is left
            async with asyncio.timeout(_LAST_SIGNALS_SECONDS + 1):
                await service.signals.wait(_LAST_SIGNALS_SECONDS)
                await service.signals.forget_the_sent()
    finally:
        await live.connections.close()
        await asyncio.to_thread(ledger.close)


async def _refresh(service: Service) -> None:
    sdk_metrics().drain()
    await service.ledger.set_the_clock()
    await service.refresh()
    await service.keep_policy()
    await service.ledger.read_by_key(Reader.place_events)


async def _watch_for_read_only(ledger: Ledger) -> None:
    async def look() -> None:
        if await ledger.is_read_only():
            log.error(
                "ledger.read_only", advice="it is a standby, or is set to be read-only; connecting anew"
            )

    await repeat(look, lambda _: asyncio.sleep(_READ_ONLY_SECONDS))


async def repeat(
    work: Callable[[], Awaitable[None]], rest: Callable[[float], Awaitable[None]] = asyncio.sleep
) -> None:
    """It may wait on the ledger for any length of time, so no last check depends on it."""
    while True:
        try:
            await work()
        except LedgerDown as error:
            log.error("ledger.down", cause=str(error))
        except Exception:
            log.exception("upkeep.failed")
        await rest(_UPKEEP_SECONDS)
