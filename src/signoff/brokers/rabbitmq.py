"""RabbitMQ."""

import logging
from collections.abc import AsyncIterator

from aio_pika.exceptions import ChannelNotFoundEntity
from faststream import AckPolicy
from faststream.rabbit import Channel, RabbitBroker, RabbitExchange, RabbitQueue

from signoff.brokers.connection import Incoming, Outgoing
from signoff.config.brokers import BrokerSettings

for _library in ("aio_pika", "aiormq"):  # each failure also raises, and is then logged once
    logging.getLogger(_library).setLevel(logging.CRITICAL)


class RabbitmqConnection:
    def __init__(self, settings: BrokerSettings) -> None:
        # A message that no queue takes must raise, and not count as published.
        channel = Channel(prefetch_count=10, on_return_raises=True)
        self._broker = RabbitBroker(
            settings.url, default_channel=channel, on_close=[self._note_the_loss], logger=None
        )
        self._is_open, self._is_lost, self._sources = False, False, list[str]()

    def _note_the_loss(self, *_: object) -> None:
        self._is_lost = True

    async def open(self) -> None:
        self._connection = await self._broker.connect()
        self._is_open = True
        await self._broker.start()

    async def prepare(self, destination: str) -> None:
        """A queue that exists keeps its own type and arguments."""
        try:
            await self._consumers_of(destination)
        except ChannelNotFoundEntity:
            await self._broker.declare_queue(RabbitQueue(destination, durable=True))

    async def subscribe(self, source: str, group: str) -> AsyncIterator[Incoming]:
        subscriber = self._broker.subscriber(RabbitQueue(source, declare=False), ack_policy=AckPolicy.MANUAL)
        await subscriber.start()
        self._sources.append(source)
        return subscriber.__aiter__()

    async def publish(self, message: Outgoing) -> None:
        headers = dict(message.headers)
        await self._broker.publish(
            message.body,
            routing_key=message.to,
            exchange=RabbitExchange(message.exchange, declare=False) if message.exchange else None,
            persist=True,
            message_id=message.id,
            content_type=headers.pop("content-type", None),
            headers=dict(headers),
        )

    async def check(self) -> None:
        if self._is_lost:
            raise ConnectionError("the connection was lost")
        for source in self._sources:
            if not await self._consumers_of(source):
                raise ConnectionError(f"the subscription to {source} was cancelled")

    async def close(self) -> None:
        # FastStream's `stop` raises on a lost channel, and leaves the connection to reconnect by itself.
        if self._is_open:
            await self._connection.close()

    async def _consumers_of(self, queue: str) -> int:
        """It takes a channel of its own, since a missing queue closes the one that asked."""
        async with self._connection.channel() as channel:
            found = await channel.declare_queue(queue, passive=True)
            return found.declaration_result.consumer_count or 0
