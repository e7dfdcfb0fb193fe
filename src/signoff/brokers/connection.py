"""What Signoff needs of a broker. Any failure raises, and the caller then makes a new connection."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol


class TooLarge(Exception):
    """The broker will never take a message of this size."""


class Incoming(Protocol):
    body: Any
    headers: dict[str, Any]

    async def ack(self) -> None: ...


@dataclass(frozen=True)
class Outgoing:
    to: str
    body: bytes
    headers: Mapping[str, str]
    id: str | None = None  # the same for each copy
    key: str | None = None  # messages with one key stay in order
    exchange: str | None = None


class BrokerConnection(Protocol):
    async def open(self) -> None: ...

    async def prepare(self, destination: str) -> None:
        """Make a durable place for its messages, if there is none."""

    async def subscribe(self, source: str, group: str) -> AsyncIterator[Incoming]:
        """The APIs of one `group` share the messages. One that is not acknowledged comes again."""

    async def publish(self, message: Outgoing) -> None:
        """It returns once the broker has stored the message, and may raise `TooLarge`."""

    async def check(self) -> None: ...

    async def close(self) -> None: ...
