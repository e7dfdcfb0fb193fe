"""Kafka, through librdkafka."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from faststream import AckPolicy
from faststream.confluent import KafkaBroker
from faststream.confluent.schemas import Topic

from signoff.brokers.connection import Incoming, Outgoing, TooLarge
from signoff.config.brokers import BrokerSettings


class KafkaConnection:
    def __init__(self, settings: BrokerSettings) -> None:
        options: Any = {"message.timeout.ms": 10_000, **settings.options}
        self._broker = KafkaBroker(
            settings.url.removeprefix("kafka://").rstrip("/").split(","),
            config=options,
            acks="all",
            enable_idempotence=True,
            logger=logging.getLogger("librdkafka"),  # only its log says why a login failed
            log_level=logging.DEBUG,
        )

    async def open(self) -> None:
        await self._broker.start()
        await self.check()

    async def prepare(self, destination: str) -> None:
        """The cluster's own settings say whether a topic is made on first use."""

    async def subscribe(self, source: str, group: str) -> AsyncIterator[Incoming]:
        subscriber = self._broker.subscriber(
            Topic(source, declare=False),
            group_id=group,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            ack_policy=AckPolicy.MANUAL,
            parser=_with_readable_headers,
        )
        await subscriber.start()
        return subscriber.__aiter__()

    async def publish(self, message: Outgoing) -> None:
        try:
            await self._broker.publish(
                message.body, message.to, key=message.key, headers=dict(message.headers)
            )
        except KafkaException as error:
            if error.args[0].code() == KafkaError.MSG_SIZE_TOO_LARGE:
                raise TooLarge from error
            raise

    async def check(self) -> None:
        if not await self._broker.ping(timeout=5):
            raise ConnectionError("no broker of the cluster answered")

    async def close(self) -> None:
        await self._broker.stop()


async def _with_readable_headers(message: Any, parse: Callable[[Any], Awaitable[Any]]) -> Any:
    """FastStream raises on a header that is not text, and that message would then block its partition."""
    message.set_headers(
        [(name, value) for name, value in message.headers() or () if value and value.isascii()]
    )
    return await parse(message)
