"""The keys of `brokers`."""

import re
from importlib.util import find_spec
from typing import Annotated, Self

from pydantic import Field, model_validator

from signoff.model.directory import Name
from signoff.model.errors import ConfigError
from signoff.policy.written import Written

# By a URL's scheme. Each kind is also the name of an extra, and of a module of `signoff.brokers`.
_KINDS = {"nats": "nats", "tls": "nats", "amqp": "rabbitmq", "amqps": "rabbitmq", "kafka": "kafka"}
_LIBRARIES = {"nats": "nats", "rabbitmq": "aio_pika", "kafka": "confluent_kafka"}

Destination = Annotated[str, Field(pattern=r"^[!-z|~]{1,200}$")]  # FastStream reads braces as a pattern


class Subscription(Written):
    source: Destination = Field(
        alias="from",
        description="The subject, queue or topic to read. A NATS wildcard must lie within one stream, and "
        "needs a `dead_letter`.",
    )
    requester: Name | None = Field(
        None,
        alias="as",
        description="The requester of these messages. Whoever can publish there proposes as this identity. "
        "Without it, Signoff takes only signed envelopes.",
    )
    dead_letter: Destination | None = Field(
        None, description="Where refused messages go. Without it, they go to `from` with `.dead` added."
    )

    @property
    def dead_letters_to(self) -> str:
        return self.dead_letter or f"{self.source}.dead"

    def takes(self, destination: str) -> bool:
        pattern = re.escape(self.source).replace(r"\*", "[^.]+").replace(">", ".+")
        return bool(re.fullmatch(pattern, destination))


class Publication(Written):
    to: Destination = Field(
        description="The subject, queue or topic to publish to. With `exchange`, it is the routing key."
    )
    exchange: Destination | None = Field(
        None, description="The exchange to publish to. It is only for RabbitMQ."
    )
    reads_as: Name | None = Field(
        None,
        description="Publish only the events of proposals that this person or service may read. Without "
        "it, all are published.",
    )


class BrokerSettings(Written):
    url: str = Field(
        repr=False,
        description="The broker's URL: `nats://` or `tls://` for NATS, `amqp://` or `amqps://` for "
        "RabbitMQ, or `kafka://`. A user and password for NATS or RabbitMQ go into it, "
        "percent-encoded.",
    )
    options: dict[str, str | int | bool] = Field(
        default_factory=dict,
        repr=False,
        description="librdkafka's settings, such as `security.protocol`. They are only for Kafka.",
    )
    proposals: tuple[Subscription, ...] = Field(
        (), description="Where Signoff reads proposals. A broker needs `proposals`, `events` or both."
    )
    events: Publication | None = Field(None, description="Where Signoff publishes the events of proposals.")

    @property
    def kind(self) -> str | None:
        return _KINDS.get(self.url.partition("://")[0])

    def check_the_connection(self) -> None:
        """Only an API does this, since no other process needs the URL's variables or the library."""
        if self.kind is None or not self.url.partition("://")[2]:
            raise ConfigError(f"must start with one of {', '.join(f'{each}://' for each in _KINDS)}", "url")
        if not (find_spec("faststream") and find_spec(_LIBRARIES[self.kind])):
            raise ConfigError(f"needs a library: install Signoff with its `{self.kind}` extra", "url")
        if self.options and self.kind != "kafka":
            raise ConfigError("is only for Kafka; put credentials into the URL", "options")
        if self.events and self.events.exchange and self.kind != "rabbitmq":
            raise ConfigError("is only for RabbitMQ", "events", "exchange")

    @model_validator(mode="after")
    def _never_reads_what_it_writes(self) -> Self:
        if not (self.proposals or self.events):
            raise ConfigError("needs `proposals`, `events` or both")
        written = [each.dead_letters_to for each in self.proposals] + (
            [self.events.to] if self.events else []
        )
        for index, each in enumerate(self.proposals):
            if re.search("[*>]", each.dead_letters_to):
                raise ConfigError("needs a `dead_letter` with no wildcard", "proposals", index)
            for destination in filter(each.takes, written):
                raise ConfigError(
                    f"would read what Signoff writes to {destination}", "proposals", index, "from"
                )
            if any(each.takes(other.source) or other.takes(each.source) for other in self.proposals[:index]):
                raise ConfigError("overlaps an earlier subscription", "proposals", index, "from")
        return self
