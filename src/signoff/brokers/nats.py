"""NATS JetStream."""

import json
import re
from collections.abc import AsyncIterator

from faststream import AckPolicy
from faststream.nats import ConsumerConfig, JStream, NatsBroker
from nats.errors import NoServersError
from nats.js.errors import APIError

from signoff.brokers.connection import Incoming, Outgoing, TooLarge
from signoff.config.brokers import BrokerSettings
from signoff.model.values import canonical, fingerprint

_REDELIVERED_AFTER_SECONDS = 10
_EXCEEDS_THE_STREAMS_LIMIT = 10054


class NatsConnection:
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
        self._jetstream = self._broker.connection.jetstream(timeout=10)

    async def prepare(self, destination: str) -> None:
        # The library's own search gives only the first stream.
        asked = self._broker.connection.request(
            "$JS.API.STREAM.NAMES", canonical({"subject": destination}), 10
        )
        if "error" in (answer := json.loads((await asked).data)):
            raise ConnectionError(answer["error"].get("description"))
        if len(names := answer.get("streams") or []) > 1:
            raise ValueError(
                f"{destination} is in the streams {', '.join(names)}; subscribe to each by itself"
            )
        self._streams[destination] = names[0] if names else _name(f"signoff.{destination}")
        if not names:
            await self._jetstream.add_stream(name=self._streams[destination], subjects=[destination])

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
                else:  # it also gives None if the connection is closed, or the consumer has been deleted
                    await self._jetstream.consumer_info(self._streams[source], _name(group))

        return messages()

    async def publish(self, message: Outgoing) -> None:
        # A stream drops a repeated id, whatever its subject.
        headers = dict(message.headers) | (
            {"Nats-Msg-Id": f"{message.id} {message.to}"} if message.id else {}
        )
        if len(message.body) + len(canonical(headers)) + 100 > self._broker.connection.max_payload:
            raise TooLarge
        try:
            await self._jetstream.publish(message.to, message.body, headers=headers)
        except APIError as error:
            if error.err_code == _EXCEEDS_THE_STREAMS_LIMIT:
                raise TooLarge from error
            raise

    async def check(self) -> None:
        await self._broker.connection.flush()

    async def close(self) -> None:
        # FastStream's `stop` drains, which waits for a server that may be gone.
        if self._broker.config.connection_state:
            await self._broker.connection.close()


def _name(text: str) -> str:
    """A stream's or a consumer's name can't hold a dot. The hash keeps two such names apart."""
    return f"{re.sub('[^A-Za-z0-9-]', '_', text)[:100]}_{fingerprint(text)[-8:]}"
