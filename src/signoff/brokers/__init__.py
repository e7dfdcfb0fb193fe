"""The door for message brokers. Each subscription and each publisher has a connection of its own, which is
made anew after any failure, so that none of them waits for another."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from importlib import import_module

import structlog

from signoff.brokers.connection import BrokerConnection
from signoff.brokers.consuming import Consumer
from signoff.brokers.producing import Producer
from signoff.config.brokers import BrokerSettings
from signoff.config.live import LiveConfig
from signoff.model.errors import ConfigError, suggest
from signoff.service.door import Door
from signoff.service.publishing import FeedCursor

log = structlog.get_logger()

_CALL_SECONDS = 15
_CHECK_EVERY_SECONDS = 2
_CLOSE_SECONDS = 3


@dataclass
class BrokerJob:
    broker: str
    destination: str
    counts: Counter[str] = field(default_factory=Counter)
    is_up: bool = False


def check_brokers(live: LiveConfig) -> None:
    known = [*live.settings.services, *live.settings.people]
    for name, settings in live.settings.brokers.items():
        try:
            settings.check_the_connection()
            identities = {
                ("proposals", at, "as"): each.requester for at, each in enumerate(settings.proposals)
            }
            reader = {("events", "reads_as"): settings.events and settings.events.reads_as}
            for at, identity in (*identities.items(), *reader.items()):
                if identity and identity not in known:
                    raise ConfigError(f"is not in the directory{suggest(identity, known)}", *at)
        except ConfigError as error:
            raise live.config.document.error(("brokers", name, *error.at), str(error)) from None


@asynccontextmanager
async def broker_doors(door: Door) -> AsyncIterator[list[BrokerJob]]:
    """It never waits for a broker."""
    work: list[tuple[BrokerJob, BrokerSettings, Consumer | Producer]] = []
    for name, settings in door.live.settings.brokers.items():
        for subscription in settings.proposals:
            job = BrokerJob(name, subscription.source, Counter(taken=0, dead_letter=0))
            work.append((job, settings, Consumer(door, subscription, job.counts)))
        if settings.events:
            await (follower := FeedCursor(door, name, settings.events.reads_as)).begin()
            job = BrokerJob(name, settings.events.to, Counter(published=0))
            work.append((job, settings, Producer(follower, settings.events, job.counts)))
    tasks = [asyncio.create_task(_keep_running(*each)) for each in work]
    try:
        yield [job for job, _, _ in work]
    finally:
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=2 * _CLOSE_SECONDS)


async def _keep_running(job: BrokerJob, settings: BrokerSettings, worker: Consumer | Producer) -> None:
    module = await asyncio.to_thread(import_module, f"{__name__}.{settings.kind}")
    connect = getattr(module, f"{str(settings.kind).capitalize()}Connection")
    about, pause = {"broker": job.broker, "destination": job.destination}, 0.25

    async def start(connection: BrokerConnection) -> None:
        await connection.open()
        await worker.start(connection)

    while True:
        connection: BrokerConnection | None = None
        try:
            connection = opened = connect(settings)
            await _first_of(start(opened), seconds=_CALL_SECONDS)
            job.is_up, pause = True, min(pause, 1)
            log.info("broker.connected", **about)
            await _first_of(worker.run(opened), _keep_checking(opened))
        except Exception as error:
            log.error("broker.down", **about, cause=_cause(error), advice="still trying")
        finally:
            job.is_up = False
            if connection:
                await _close(connection)
        await asyncio.sleep(pause := min(pause * 2, 5))


async def _close(connection: BrokerConnection) -> None:
    try:
        await _first_of(connection.close(), seconds=_CLOSE_SECONDS)
    except Exception as error:
        log.info("broker.not_closed", cause=_cause(error))


async def _first_of(*work: Coroutine[None, None, None], seconds: float | None = None) -> None:
    """Each runs as a task, because the libraries swallow cancellations and raise some of their own."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            # The first task's error is raised, and the others' follow from it.
            task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
            _end(task)
    if not done:
        raise TimeoutError(f"no answer in {seconds} s")
    if (first := done.pop()).cancelled():
        raise ConnectionError("the connection was lost")
    first.result()


def _end(task: asyncio.Task[None]) -> None:
    """A library's clean-up after a cancellation may wait for a silent broker, so that is cancelled too."""
    if task.cancel():
        asyncio.get_running_loop().call_later(0.2, _end, task)


async def _keep_checking(connection: BrokerConnection) -> None:
    while True:
        await asyncio.sleep(_CHECK_EVERY_SECONDS)
        await _first_of(connection.check(), seconds=_CALL_SECONDS)


def _cause(error: BaseException) -> str:
    return re.sub(r"//[^/\s]*@", "//", f"{type(error).__name__}: {error}")[:500]  # a URL may hold a password
