"""Hand each committed event to its channels.

The ledger's events are the outbox: a relay follows them and starts one workflow for each delivery. Every
worker runs a relay, and the workflow's id makes them agree.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping

import structlog

from signoff.ledger import needs
from signoff.ledger.chain import Link
from signoff.ledger.reader import PostedCard, Reader
from signoff.ledger.writer import Writer
from signoff.model.directory import Person
from signoff.model.errors import LedgerDown
from signoff.model.state import ASKING_EVENTS, DELIVERY_EVENTS, AuditEvent, State
from signoff.model.values import JsonObject
from signoff.model.views import Proposal
from signoff.policy.readers import audience, may_read
from signoff.service.channel import Channel, Chat, Notification, Undelivered
from signoff.service.core import Service
from signoff.service.presenting import present, present_event
from signoff.workflows import wire

log = structlog.get_logger()

MOST_ATTEMPTS = 30
_RELAYED = "relayed"
_BATCH = 100


class Deliveries:
    def __init__(
        self,
        service: Service,
        channels: Mapping[str, Channel],
        start: Callable[[wire.Delivery, str], Awaitable[None]],
    ) -> None:
        self._service, self._channels, self._start = service, channels, start
        self._cursor = 0  # in case a worker whose config has no channel clears the shared one

    async def begin(self) -> None:
        """A gate that gets its first channel starts with the events from then on."""

        def mark(writer: Writer) -> None:
            if self._channels:
                writer.set_once(_RELAYED, str(writer.last_position()))
                self._cursor = int(writer.setting(_RELAYED) or 0)
            else:
                writer.unset(_RELAYED)

        await self._service.ledger.write(mark)

    async def relay(self) -> None:
        while True:
            try:
                await self._relay_a_batch()
            except Exception as error:  # the cursor stays, so nothing is skipped
                log.warning("relay.waiting", cause=str(error) or type(error).__name__)
                await asyncio.sleep(2)

    async def _relay_a_batch(self) -> None:
        def unrelayed(reader: Reader) -> tuple[list[tuple[wire.Delivery, str]], int] | None:
            after = int(reader.setting(_RELAYED) or self._cursor)
            links, last = reader.feed(readable_by=None, after=after, size=_BATCH)
            known = {
                chain: (reader.get(chain), reader.cards(chain)) for chain in {link.chain for link in links}
            }
            due = [(each, link.id) for link in links for each in self._due(link, *known[link.chain])]
            return (due, last) if links else None

        def advance(writer: Writer, last: int) -> None:
            if last > int(writer.setting(_RELAYED) or 0):
                writer.set(_RELAYED, str(last))

        if batch := await self._service.ledger.watch("", unrelayed, bool, 60):
            for delivery, event_id in batch[0]:
                await self._start(delivery, event_id)
            await self._service.ledger.write(lambda writer: advance(writer, batch[1]))
            self._cursor = batch[1]

    def _due(self, link: Link, state: State, cards: list[PostedCard]) -> Iterator[wire.Delivery]:
        live = self._service.live
        for name, endpoint in live.settings.webhooks.items():
            reader = endpoint.reads_as
            if reader is None or (reader in live.directory and may_read(state, reader, live.directory)):
                yield wire.Delivery(state.id, link.seq, "webhook", name)
        people = live.directory.people
        told = {
            (channel, name)
            for name in audience(link.type, link.data, state, live.directory)
            for channel in live.settings.chosen_channels(people[name], self._reaching(people[name]))
        }
        changes_cards = "status" in link.data or link.type in (
            "held",
            "voted",
            "retracted",
            "stage_opened",
            "escalated",
            "late_success",
            "late_failure",
            "step_started",
            "step_stuck",
            "step_corrected",
            "erased",
        )
        holders = {(card.channel, card.person) for card in cards if changes_cards and card.person in people}
        for channel, name in sorted(told | holders):
            yield wire.Delivery(state.id, link.seq, channel, name, only_updates=(channel, name) not in told)

    def _reaching(self, person: Person) -> set[str]:
        return {name for name, channel in self._channels.items() if channel.reaches(person)}

    async def deliver(self, delivery: wire.Delivery, attempt: int) -> bool:
        """A failure goes on the timeline when it first happens, and again if it is mended or given up on."""
        notification = await self._service.ledger.read(lambda reader: self._notification(reader, delivery))
        if notification is None:
            return False
        try:
            sent = await self._try(delivery, notification, attempt)
        except Undelivered as failure:
            gave_up = failure.permanent or attempt >= MOST_ATTEMPTS
            log.warning("delivery.failed", channel=delivery.channel, to=delivery.to, cause=str(failure))
            await self._note(
                delivery, notification, "delivery_failed", {"cause": str(failure)}, gave_up=gave_up
            )
            if gave_up:
                return False
            raise
        if sent and attempt > 1 and await self._has_failed(delivery, notification):
            await self._note(delivery, notification, "delivered", {})
        return sent

    async def _try(self, delivery: wire.Delivery, notification: Notification, attempt: int) -> bool:
        """False if it is no longer needed: nobody is asked to decide what has been decided."""
        if (channel := self._channels.get(delivery.channel)) is None:
            raise Undelivered("this worker's config lacks the channel")
        asks = delivery.channel != "webhook" and notification.event.type in ASKING_EVENTS
        is_due = not (delivery.only_updates or (asks and notification.proposal.status != "pending"))
        try:
            # A summary is a plain message, which is never updated.
            if isinstance(channel, Chat) and notification.event.type != "summary":
                await self._chat(channel, delivery, notification, attempt, post=is_due)
            elif is_due:
                await channel.send(delivery.to, notification)
        except (Undelivered, LedgerDown):
            raise
        except Exception as error:  # only its kind: its text might hold a credential
            raise Undelivered(type(error).__name__) from None
        return is_due or delivery.only_updates

    async def _has_failed(self, delivery: wire.Delivery, notification: Notification) -> bool:
        links = await self._service.ledger.read(lambda reader: reader.links(delivery.proposal_id))
        ours = {"channel": delivery.channel, "to": delivery.to, "event": notification.event.id}
        return any(link.type == "delivery_failed" and ours.items() <= link.data.items() for link in links)

    async def _note(
        self,
        delivery: wire.Delivery,
        notification: Notification,
        kind: str,
        details: JsonObject,
        **more: bool,
    ) -> None:
        # Otherwise each failure to deliver would make another event to deliver.
        if notification.event.type in DELIVERY_EVENTS:
            return
        data = {"channel": delivery.channel, "to": delivery.to, "event": notification.event.id, **more}
        event = AuditEvent(kind, data=data, details=details)

        def note_once(writer: Writer) -> None:
            if all((link.type, link.data) != (kind, data) for link in writer.links(delivery.proposal_id)):
                writer.note(writer.get(delivery.proposal_id), event)

        await self._service.ledger.write(note_once, needs.to_change(delivery.proposal_id))

    async def _chat(
        self, chat: Chat, delivery: wire.Delivery, notification: Notification, attempt: int, *, post: bool
    ) -> None:
        """Post a card if one is due, then update the person's cards until they show what the ledger has."""
        ledger, key = self._service.ledger, (delivery.proposal_id, delivery.channel, delivery.to)
        cards = await ledger.read(lambda reader: reader.cards(delivery.proposal_id))
        own = {card.event: card.card for card in cards if (card.channel, card.person) == key[1:]}
        shows: dict[str, Proposal] = {}
        # An earlier try may have posted it and lost the reply. Only posting again tells us which card it is.
        is_retry = attempt > 1 and not delivery.only_updates
        if (post or (is_retry and chat.deduplicates)) and delivery.event not in own:
            own[delivery.event] = posted = str(await chat.send(delivery.to, notification))
            await ledger.write(lambda writer: writer.keep_card(PostedCard(*key, delivery.event, posted)))
            shows |= {} if is_retry else {posted: notification.proposal}
        # Another delivery may be updating the same card. Whichever finishes last has seen the last change.
        failures: list[Undelivered] = []
        while latest := await ledger.read(lambda reader: self._notification(reader, delivery)):
            if not (behind := [card for card in own.values() if shows.get(card) != latest.proposal]):
                break
            for card in behind:
                shows[card] = latest.proposal
                try:
                    await chat.update(delivery.to, card, latest)
                except Undelivered as failure:  # a deleted card must not keep the others out of date
                    failures.append(failure)
        if failures:
            raise min(failures, key=lambda failure: failure.permanent)

    def _notification(self, reader: Reader, delivery: wire.Delivery) -> Notification | None:
        state, link = reader.find(delivery.proposal_id), reader.link(delivery.event)
        if state is None or link is None or link.chain != state.id:
            return None
        return Notification(present_event(link, state), present(state), self._service.live.money)
