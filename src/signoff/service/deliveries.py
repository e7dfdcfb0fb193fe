"""Make one delivery: a message, a webhook's call, a chat card, or the update of someone's cards."""

import asyncio
from collections import deque
from dataclasses import replace
from datetime import datetime, timedelta
from time import monotonic

import structlog

from signoff.ledger import needs, outbox
from signoff.ledger.outbox import Queued
from signoff.ledger.reader import PostedCard, Reader
from signoff.ledger.writer import Writer
from signoff.model.errors import LedgerDown
from signoff.model.state import ASKING_EVENTS, DELIVERY_EVENTS, AuditEvent
from signoff.model.values import JsonObject
from signoff.service.channel import Channel, Chat, DeliveryQueue, Notification, Throttled, Undelivered
from signoff.service.core import Service
from signoff.service.presenting import present, present_event, present_predecessor

log = structlog.get_logger()

GIVE_UP_AFTER = timedelta(days=3)
_FRESH = timedelta(seconds=5)  # no other worker can have tried a delivery that is younger


class Deliveries:
    def __init__(self, service: Service, queue: DeliveryQueue, channel: Channel) -> None:
        self._service, self._ledger, self._queue, self._channel = service, service.ledger, queue, channel
        self._updated_at: deque[float] = deque()  # within the last minute

    async def deliver(self, delivery: Queued) -> None:
        """It raises if the delivery is to be tried again.

        A failure goes on the timeline when it first happens, and again if it is mended or given up on.
        """
        notification = await self._ledger.read_by_key(lambda reader: self._notification(reader, delivery))
        if notification is None:
            return
        structlog.contextvars.bind_contextvars(proposal_id=notification.proposal.id)
        to = self._queue.receiver or delivery.subject
        try:
            sent = await self._try(to, delivery, notification)
        except Throttled:
            raise
        except Undelivered as failure:
            gave_up = failure.permanent or self._ledger.now() - delivery.queued_at > GIVE_UP_AFTER
            log.warning("delivery.failed", channel=self._queue.channel, to=to, cause=str(failure))
            if gave_up or not delivery.failures:
                await self._note(
                    to, notification, "delivery_failed", {"cause": str(failure)}, gave_up=gave_up
                )
            if not gave_up:
                raise
        else:
            if sent and delivery.failures:
                await self._note(to, notification, "delivered", {})

    async def _try(self, to: str, delivery: Queued, notification: Notification) -> bool:
        """False if it is no longer needed: nobody is asked to decide what has been decided."""
        channel, asks = self._channel, not self._queue.receiver and notification.event.type in ASKING_EVENTS
        is_due = not asks or notification.proposal.status == "pending"
        try:
            if isinstance(channel, Chat) and self._queue.updates:
                await self._update(channel, to, notification)
                return True
            if isinstance(channel, Chat):
                # An earlier try may have posted it and lost the reply. Only posting again names the card.
                if is_due or (delivery.failures and channel.deduplicates):
                    await self._post(channel, to, delivery, notification)
            elif is_due:
                await channel.send(to, notification)
        except (Undelivered, LedgerDown):
            raise
        except Exception as error:  # only its kind: its text might hold a credential
            raise Undelivered(type(error).__name__) from None
        return is_due

    async def _post(self, chat: Chat, to: str, delivery: Queued, notification: Notification) -> None:
        if any(card.event == delivery.event for card in await self._cards(to, notification)):
            return
        posted = str(await chat.send(to, notification))
        may_be_older = chat.deduplicates and (
            delivery.failures or self._ledger.now() - delivery.queued_at > _FRESH
        )
        shows = None if may_be_older else chat.fingerprint(to, notification)

        def keep(writer: Writer) -> None:
            writer.keep_card(
                PostedCard(notification.proposal.id, self._queue.channel, to, delivery.event, posted, shows)
            )
            # The proposal may have changed meanwhile, when there was no card to update yet.
            outbox.add(writer, [(replace(self._queue, updates=True).name, to, delivery.event)])

        if notification.event.type != "summary":  # a plain message, which is never updated
            await self._ledger.write(keep)
        await asyncio.sleep(chat.seconds_between_posts)

    async def _update(self, chat: Chat, to: str, notification: Notification) -> None:
        shows, failures = chat.fingerprint(to, notification), list[Undelivered]()
        for card in await self._cards(to, notification):
            if card.shows != shows and not await self._is_too_old(chat, card):
                self._keep_to_the_rate(chat.updates_per_minute)
                try:
                    await chat.update(to, card.card, notification)
                    await self._keep(replace(card, shows=shows))
                except Throttled:
                    raise
                except Undelivered as failure:  # a deleted card must not keep the others out of date
                    await self._keep(replace(card, shows=shows if failure.permanent else None))
                    failures.append(failure)
        if failures:
            raise min(failures, key=lambda failure: failure.permanent)

    async def _is_too_old(self, chat: Chat, card: PostedCard) -> bool:
        cause = await self._ledger.read_by_key(lambda reader: reader.link(card.event))
        return (
            cause is not None and self._ledger.now() - datetime.fromisoformat(cause.at) > chat.updatable_for
        )

    def _keep_to_the_rate(self, per_minute: int) -> None:
        now, earlier = monotonic(), self._updated_at
        while earlier and earlier[0] <= now - 60:
            earlier.popleft()
        if len(earlier) >= per_minute:
            raise Throttled(timedelta(seconds=earlier[0] + 60 - now))
        earlier.append(now)

    async def _cards(self, to: str, notification: Notification) -> list[PostedCard]:
        own = {"channel": self._queue.channel, "person": to}
        return await self._ledger.read_by_key(lambda reader: reader.cards(notification.proposal.id, **own))

    async def _keep(self, card: PostedCard) -> None:
        await self._ledger.write(lambda writer: writer.keep_card(card))

    async def _note(
        self, to: str, notification: Notification, kind: str, details: JsonObject, **more: bool
    ) -> None:
        # Otherwise each failure to deliver would make another event to deliver.
        if notification.event.type in DELIVERY_EVENTS:
            return
        proposal_id = notification.proposal.id
        data = {"channel": self._queue.channel, "to": to, "event": notification.event.id, **more}

        def note_once(writer: Writer) -> None:
            if all((link.type, link.data) != (kind, data) for link in writer.links(proposal_id)):
                writer.note(writer.get(proposal_id), AuditEvent(kind, data=data, details=details))

        await self._ledger.write(note_once, needs.to_change(proposal_id))

    def _notification(self, reader: Reader, delivery: Queued) -> Notification | None:
        link = reader.link(delivery.event)
        if link is None or (state := reader.find(link.chain)) is None:
            return None
        predecessor = present_predecessor(reader.get(state.supersedes), state) if state.supersedes else None
        return Notification(present_event(link, state), present(state), self._service.live.money, predecessor)
