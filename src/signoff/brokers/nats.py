"""NATS JetStream."""

import re
from collections.abc import AsyncIterator

from faststream import AckPolicy
from faststream.nats import ConsumerConfig, JStream, NatsBroker
from nats.errors import NoServersError
from nats.js.errors import NotFoundError

from signoff.brokers.connection import Incoming, Outgoing
from signoff.config.brokers import BrokerSettings
from signoff.model.values import fingerprint

_REDELIVERED_AFTER_SECONDS = 10


class Connection:
    def __init__(self, settings: BrokerSettings) -> None:
        self._broker = NatsBroker(
            settings.url.split(","),
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            error_cb=self._note,
            logger=None,
        )
        self._errors: list[Exception] = []
        self._streams: dict[str, str] = {}

    async def _note(self, error: Exception) -> None:
        self._errors[:] = [error]

    async def open(self) -> None:
        try:
            await self._broker.start()
        except NoServersError as error:  # which doesn't say why
            raise next(iter(self._errors), error) from None

    async def prepare(self, destination: str) -> None:
        jetstream = self._broker.connection.jetstream()
        try:
            self._streams[destination] = await jetstream.find_stream_name_by_subject(destination)
        except NotFoundError:
            self._streams[destination] = name = _name(f"signoff.{destination}")
            await jetstream.add_stream(name=name, subjects=[destination])

    async def subscribe(self, source: str, group: str) -> AsyncIterator[Incoming]:
        subscriber = self._broker.subscriber(
            source,
            stream=JStream(self._streams[source], declare=False),
            durable=_name(group),
            pull_sub=True,
            config=ConsumerConfig(ack_wait=_REDELIVERED_AFTER_SECONDS),
            ack_policy=AckPolicy.MANUAL,
        )
        await subscriber.start()

        async def messages() -> AsyncIterator[Incoming]:
            while True:
                if message := await subscriber.get_one(timeout=2):
                    yield message
                else:  # it gives None at once if the connection is closed
                    await self.check()

        return messages()

    async def publish(self, message: Outgoing) -> None:
        headers = dict(message.headers) | ({"Nats-Msg-Id": message.id} if message.id else {})
        await self._broker.publish(
            message.body, message.to, headers, stream=self._streams[message.to], timeout=10
        )

    async def check(self) -> None:
        await self._broker.connection.flush()

    async def close(self) -> None:
        # FastStream's `stop` drains, which waits for a server that may be gone.
        if self._broker.config.connection_state:
            await self._broker.connection.close()


def _name(text: str) -> str:
    """A stream's or a consumer's name can't hold a dot. The hash keeps two such names apart."""
    return f"{re.sub('[^A-Za-z0-9-]', '_', text)[:100]}_{fingerprint(text)[-8:]}"
