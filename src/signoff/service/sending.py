"""Send from one queue of the outbox, within its own capacity. One that hangs or fails holds up no other."""

import asyncio
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from time import monotonic

import structlog

from signoff.ledger import outbox
from signoff.ledger.outbox import Queued
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model.errors import LedgerDown
from signoff.service.bulkhead import Bulkhead
from signoff.service.channel import Channel, Chat, DeliveryQueue, Throttled, Undelivered
from signoff.service.core import Service
from signoff.service.deliveries import GIVE_UP_AFTER, Deliveries

log = structlog.get_logger()

_PEOPLE_AT_ONCE, _PROPOSALS_AT_ONCE = 8, 32
_IN_A_ROW = 20  # for one subject, before it gives its place up
_LONGEST_CALL_SECONDS = 30
_LEASE = timedelta(seconds=10)
_LONGEST_BACKOFF, _LONGEST_RETRY_AFTER = timedelta(minutes=5), timedelta(hours=1)
_REST_SECONDS = 0.02


@dataclass
class _Progress:
    """What has become of one subject's deliveries, and is not in the ledger yet."""

    done: list[Queued] = field(default_factory=list)
    failed: list[tuple[Queued, timedelta]] = field(default_factory=list)


class QueueSender:
    """A subject's deliveries go one after another, and different subjects' side by side."""

    def __init__(self, service: Service, queue: DeliveryQueue, channel: Channel) -> None:
        self.queue, self._ledger, self._name = queue, service.ledger, secrets.token_hex(8)
        self.bulkhead = Bulkhead(
            _PROPOSALS_AT_ONCE if queue.receiver else _PEOPLE_AT_ONCE, _LONGEST_CALL_SECONDS
        )
        self.has_news = asyncio.Event()
        self._deliveries = Deliveries(service, queue, channel)
        self._under_way: dict[str, tuple[asyncio.Task[None], _Progress]] = {}
        self._ours_until = self._throttled_until = 0.0

    async def send_the_due(self) -> None:
        self.has_news.clear()
        await self._store_the_progress()
        is_throttled = monotonic() < self._throttled_until  # we keep the queue, or another worker would send
        room = 0 if is_throttled else self.bulkhead.room
        by_subject: dict[str, list[Queued]] = {}
        for each in await self._ledger.read_by_key(self._due) if room else ():
            by_subject.setdefault(each.subject, []).append(each)
        if (by_subject or self._under_way or is_throttled) and await self._keep_the_lease():
            for subject in list(by_subject)[:room]:
                if leave := await self.bulkhead.enter():
                    progress = _Progress()
                    task = asyncio.create_task(self._send(by_subject[subject][:_IN_A_ROW], progress, leave))
                    self._under_way[subject] = task, progress

    async def rest(self, seconds: float) -> None:
        await asyncio.sleep(_REST_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.has_news.wait()

    async def stop(self, seconds: float) -> None:
        """Let what is being sent finish, so that it isn't sent again, and leave the queue to others."""
        was_ours, self._ours_until = monotonic() < self._ours_until, 0
        if tasks := [task for task, _ in self._under_way.values()]:
            for task in (await asyncio.wait(tasks, timeout=seconds))[1]:
                task.cancel()
        with suppress(LedgerDown):  # the lease then runs out by itself
            await self._store_the_progress()
            if was_ours:
                await self._lease_for(timedelta(0))

    def _due(self, reader: Reader) -> list[Queued]:
        """A probe goes to a subject that hasn't failed yet, if there is one."""
        name, now = self.queue.name, self._ledger.now()
        failed = self.bulkhead.failed_subjects if self.bulkhead.is_failing else ()
        found = outbox.due(reader, name, now, but=[*self._under_way, *failed])
        if failed and not found:
            found = outbox.due(reader, name, now, but=self._under_way)
        is_ours = monotonic() < self._ours_until
        return [] if found and not is_ours and outbox.other_sender(reader, name, self._name, now) else found

    async def _keep_the_lease(self) -> bool:
        if (now := monotonic()) > self._ours_until - _LEASE.total_seconds() / 2:
            self._ours_until = now + _LEASE.total_seconds() if await self._lease_for(_LEASE) else 0
        return monotonic() < self._ours_until

    async def _lease_for(self, length: timedelta) -> bool:
        return await self._ledger.write(
            lambda writer: outbox.become_the_sender(writer, self.queue.name, self._name, length)
        )

    async def _send(self, deliveries: list[Queued], progress: _Progress, leave: Callable[[], None]) -> None:
        try:
            for each in deliveries:
                if not self._throttled_until <= monotonic() < self._ours_until:
                    break
                await self._deliveries.deliver(each)
                progress.done.append(each)
                self.bulkhead.note_success()
        except Throttled as wait:
            self._throttled_until = monotonic() + min(wait.length, _LONGEST_RETRY_AFTER).total_seconds()
            log.info("delivery.throttled", queue=self.queue.name, seconds=wait.length.total_seconds())
        except LedgerDown as error:
            log.error("ledger.down", cause=str(error))
        except Exception as error:
            asked = error.retry_after if isinstance(error, Undelivered) else log.exception("delivery.broke")
            backoff = min(timedelta(seconds=2 ** min(each.failures, 10)), _LONGEST_BACKOFF)
            progress.failed.append((each, min(max(backoff, asked or backoff), _LONGEST_RETRY_AFTER)))
            self.bulkhead.note_failure(each.subject)
        finally:
            leave()
            self.has_news.set()

    async def _store_the_progress(self) -> None:
        ended = [subject for subject, (task, _) in self._under_way.items() if task.done()]
        counts = [(progress, len(progress.done)) for _, progress in self._under_way.values()]
        done = [each for progress, _ in counts for each in progress.done]
        failed = [each for subject in ended for each in self._under_way[subject][1].failed]

        def store(writer: Writer) -> None:
            outbox.finish(writer, self.queue.name, done)
            for delivery, wait in failed:
                outbox.postpone(writer, delivery, wait)

        if done or failed:
            await self._ledger.write(store)
        for progress, stored in counts:
            del progress.done[:stored]
        for subject in ended:
            del self._under_way[subject]


def senders_for(service: Service, channels: Mapping[str, Channel]) -> Iterator[QueueSender]:
    for name, channel in channels.items():
        if name == "webhook":
            queues = list(map(DeliveryQueue.of_webhook, service.live.settings.webhooks))
        else:
            queues = [DeliveryQueue(name), *([DeliveryQueue(name, updates=True)] * isinstance(channel, Chat))]
        yield from (QueueSender(service, queue, channel) for queue in queues)


async def drop_the_hopeless(service: Service) -> None:
    """Those that never got a try: their receiver has been down for days, or is no longer in the config."""
    before = service.ledger.now() - GIVE_UP_AFTER - timedelta(days=1)
    backlogs = await service.ledger.read(outbox.backlogs)
    if queues := [name for name, (_, since) in backlogs.items() if since < before]:
        count = await service.ledger.write(lambda writer: outbox.drop_those_before(writer, before))
        log.error("deliveries.dropped", count=count, queues=queues)
