"""Follow the ledger's events, and put each into the outbox once for everyone who is to get it."""

from collections.abc import Iterator, Mapping

from signoff.ledger import outbox
from signoff.ledger.chain import Link
from signoff.ledger.locks import Needs
from signoff.ledger.outbox import DeliveryKey
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model.directory import Person
from signoff.policy.readers import audience, may_read
from signoff.service.channel import Channel, Chat, DeliveryQueue
from signoff.service.core import Service
from signoff.workflows import wire

_RELAYED = "relayed"
_BATCH = 100
# Besides those that change the status.
_CARD_EVENTS = (
    *("held", "voted", "retracted", "stage_opened", "escalated", "late_success", "late_failure"),
    *("step_started", "step_stuck", "step_corrected", "step_waiting", "step_resumed"),
    *("commented", "lapsed", "erased"),
)


class Relay:
    """Every worker has one. The cursor moves in the commit that fills the outbox, so they agree."""

    def __init__(self, service: Service, channels: Mapping[str, Channel]) -> None:
        self._service, self._channels = service, channels
        self._has_cards = any(isinstance(channel, Chat) for channel in channels.values())
        self._cursor = 0  # in case a worker whose config has no channel clears the shared one

    async def begin(self) -> None:
        """A gate that gets its first channel starts with the events from then on."""

        def mark(writer: Writer) -> None:
            if self._channels:
                writer.set_once(_RELAYED, str(writer.last_position()))
                self._cursor = self._position(writer)
            else:
                writer.unset(_RELAYED)

        await self._service.ledger.write(mark)

    async def relay_a_batch(self) -> set[str]:
        """It waits for events, and returns the names of the queues that got any."""

        def unrelayed(reader: Reader) -> tuple[list[DeliveryKey], int, int] | None:
            links, last = reader.feed(readable_by=None, after=(after := self._position(reader)), size=_BATCH)
            return (
                ([key for link in links for key in self._due(reader, link)], after, last) if links else None
            )

        if (batch := await self._service.ledger.watch("", unrelayed, bool, 60)) is None:
            return set()
        keys, after, last = batch

        def advance(writer: Writer) -> None:
            if self._position(writer) == after:
                writer.set(_RELAYED, str(last))
                outbox.add(writer, keys)

        await self._service.ledger.write(advance, Needs((f"settings {_RELAYED}",)))
        self._cursor = last
        return {queue for queue, _, _ in keys}

    async def take_over(self, old: wire.Delivery) -> None:
        """The first release made each delivery with a workflow, which may outlive the upgrade."""
        if old.channel == "webhook":
            keys = [(DeliveryQueue.of_webhook(old.to).name, old.proposal_id, old.event)]
        else:
            keys = [] if old.only_updates else [(old.channel, old.to, old.event)]
            if isinstance(self._channels.get(old.channel), Chat):
                keys.append((DeliveryQueue(old.channel, updates=True).name, old.to, old.event))
        await self._service.ledger.write(lambda writer: outbox.add(writer, keys))

    def _position(self, reader: Reader) -> int:
        return int(reader.setting(_RELAYED) or self._cursor)

    def _due(self, reader: Reader, link: Link) -> Iterator[DeliveryKey]:
        live, directory, state = self._service.live, self._service.live.directory, reader.get(link.chain)
        for name, endpoint in live.settings.webhooks.items():
            reads_as = endpoint.reads_as
            if reads_as is None or (reads_as in directory and may_read(state, reads_as, directory)):
                yield DeliveryQueue.of_webhook(name).name, state.id, link.seq
        for name in audience(link.type, link.data, state, directory):
            person = directory.people[name]
            for channel in live.settings.chosen_channels(person, self._reaching(person)):
                yield channel, name, link.seq
        if self._has_cards and ("status" in link.data or link.type in _CARD_EVENTS):
            for card in reader.cards(state.id):
                if card.person in directory.people:
                    yield DeliveryQueue(card.channel, updates=True).name, card.person, link.seq

    def _reaching(self, person: Person) -> set[str]:
        return {name for name, channel in self._channels.items() if channel.reaches(person)}
