"""What a channel must do: tell one receiver of one event. The outbox does the retrying."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar, Protocol, Self, runtime_checkable

from signoff.model.directory import Directory, Person
from signoff.model.money import Money
from signoff.model.views import Event, Proposal


@dataclass(frozen=True)
class Notification:
    event: Event
    proposal: Proposal  # as it stands now, which may be past the event
    money: Mapping[str, Money]  # by action
    predecessor: Proposal | None = None  # the one that it is a revision of


def summary(notification: Notification) -> str:
    count = notification.event.data["waiting"]
    waits = "1 proposal waits" if count == 1 else f"{count} proposals wait"
    return f"{waits} in your queue. You are past today's budget, so you had no message for each."


class Undelivered(Exception):
    def __init__(self, cause: str, *, permanent: bool = False, retry_after: timedelta | None = None) -> None:
        super().__init__(cause)
        self.permanent, self.retry_after = permanent, retry_after


class Throttled(Undelivered):
    """The provider's rate is used up. Its queue waits, and that is no failure."""

    def __init__(self, length: timedelta | None) -> None:
        super().__init__("its rate limit is reached; try again later")
        self.length = max(length or timedelta(seconds=5), timedelta(seconds=1))


@dataclass(frozen=True)
class DeliveryQueue:
    """Each webhook has one, and each other channel. A chat's updates have their own, to delay no card."""

    channel: str
    receiver: str = ""
    updates: bool = False

    @classmethod
    def of_webhook(cls, name: str) -> Self:
        return cls("webhook", name)

    @property
    def name(self) -> str:
        return f"{self.channel} {'updates' if self.updates else self.receiver}".strip()


def account_of(directory: Directory, name: str, channel: str, what: str) -> str:
    person = directory.people.get(name)
    if account := person and person.account_on(channel):
        return account
    raise Undelivered(f"{name} has no {what} in the directory", permanent=True)


class Channel(Protocol):
    def reaches(self, person: Person) -> bool:
        """Whether it has an address or an account for them."""

    async def send(self, to: str, notification: Notification) -> str | None:
        """One try. `to` is a name from the config. Returns the card's id, if any, or raises `Undelivered`."""


@runtime_checkable
class Chat(Channel, Protocol):
    """A channel whose messages are cards that can be changed."""

    deduplicates: ClassVar[bool]  # sending the same notification again gives the same card
    seconds_between_posts: ClassVar[float]  # to one person
    updatable_for: ClassVar[timedelta]

    @property
    def updates_per_minute(self) -> int: ...

    def fingerprint(self, to: str, notification: Notification) -> str:
        """Of what a card would show."""

    async def update(self, to: str, card: str, notification: Notification) -> None:
        """Make a card show the proposal as it stands."""
