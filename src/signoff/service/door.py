"""A door is a way in that authenticates people: HTTP, the inbox, or a chat service. It signs for them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

import structlog

from signoff.config.live import LiveConfig, OutOfDate
from signoff.ledger import needs, tokens
from signoff.ledger.reader import Reader
from signoff.ledger.tokens import hash_of as hash_of
from signoff.ledger.writer import Writer
from signoff.lifecycle.draft import refused
from signoff.model.directory import Directory
from signoff.model.envelope import Envelope, MessageKind, SigningKey
from signoff.model.errors import SignoffError
from signoff.model.state import Sender
from signoff.model.values import Json, JsonObject, fingerprint
from signoff.service.core import Service

T = TypeVar("T")
log = structlog.get_logger()


@dataclass(frozen=True)
class Door:
    """A door's own code passes this to `commands` and `queries`, and never uses `service` itself."""

    service: Service
    key: SigningKey
    name: str
    request_id: str | None = None  # the caller's, the same for each copy of a request that it repeats

    @property
    def live(self) -> LiveConfig:
        return self.service.live

    @property
    def directory(self) -> Directory:
        """The directory with the absences that are in force."""
        return self.service.directory

    def now(self) -> datetime:
        return self.service.ledger.now()

    def sender(self, actor: str, *request: Json) -> Sender:
        """Copies of one request get one message id, by which the ledger counts them once."""
        message_id = self.request_id and fingerprint([self.request_id, *request])[-32:]
        return Sender(actor=actor, door=self.name, message_id=message_id)

    @property
    def is_trusted(self) -> bool:
        key, owner = self.service.live.directory.keys.get(self.key.public.id, (None, None))
        return key is not None and key.status == "active" and owner is None

    def current_directory(self) -> Directory:
        """It raises rather than give an old one, which might let in someone who has been removed."""
        with unavailable_if_out_of_date():
            self.live.require_current()
        return self.live.directory

    async def token_owner(self, hashed: str) -> str:
        def read(reader: Reader) -> tuple[tokens.Token | None, Directory]:
            return tokens.find(reader, hashed), self.service.availability.synced(reader)

        token, directory = await self.service.ledger.read_by_key(read, needs.to_authenticate(hashed))
        if token and not tokens.is_signed(token, self.service.deployment, directory.api_keys):
            raise SignoffError(
                "unauthenticated", "No key in this gate's `api_keys` has signed the token; make a new one."
            )
        if token is None or not directory.was_here_since(token.name, token.created_at):
            raise SignoffError("unauthenticated", "The token is not one of this gate's, or has been revoked.")
        if not token.holds_at(self.service.ledger.now()):
            raise SignoffError(
                "unauthenticated", f"The token expired at {token.expires_at:%Y-%m-%d %H:%M} UTC."
            )
        return token.name

    def seal(
        self,
        kind: MessageKind,
        actor: str,
        proposal_id: str,
        digest: str | None,
        body: JsonObject,
        message_id: str | None = None,
    ) -> Envelope:
        if not self.is_trusted:  # or we would acknowledge messages that workers then ignore
            raise not_trusted()
        return self.key.seal(
            kind,
            body,
            deployment=self.service.deployment,
            proposal_id=proposal_id,
            digest=digest,
            actor=actor,
            door=self.name,
            now=self.service.ledger.now(),
            message_id=message_id,
        )

    async def write_once(self, by: Sender, change: Callable[[Writer], T]) -> T | None:
        """For a change to the gate itself. A late copy of the request must not undo what came after it."""
        return await self.service.ledger.write(lambda writer: change(writer) if writer.is_first(by) else None)

    async def refuse(self, actor: str, attempted: str, why: str) -> SignoffError:
        """Audit a change to the gate itself that its sender may not make, and return the error to raise."""
        self.service.allowances.take(actor, "refusals")
        refusal = SignoffError("not_eligible", why)
        event = refused(Sender(actor=actor, door=self.name), attempted, refusal)
        await self.service.ledger.write(lambda writer: writer.note_on_the_gate(event))
        return refusal


@contextmanager
def unavailable_if_out_of_date() -> Iterator[None]:
    try:
        yield
    except OutOfDate as error:
        raise SignoffError("unavailable", f"{error} Repeat the request.") from None


def not_trusted() -> SignoffError:
    log.error("door.not_trusted", advice="list the API's key in `api_keys`, as active, for every process")
    return SignoffError("unavailable", "Workers don't accept this API's signing key; nothing was changed.")
