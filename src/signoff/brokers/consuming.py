"""Take proposals and signed envelopes from one subscription, in order."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator

import structlog

from signoff.brokers.connection import BrokerConnection, Incoming, Outgoing, TooLarge
from signoff.config.brokers import Subscription
from signoff.model.envelope import Envelope
from signoff.model.errors import LedgerDown, SignoffError, invalid
from signoff.model.values import MAX_BYTES, exact, parse, too_large
from signoff.service import proposing, signed
from signoff.service.commands import PATIENCE_SECONDS
from signoff.service.door import Door

log = structlog.get_logger()

_ENVELOPE_BYTES = 4096  # besides its body
_PASSING = ("unavailable", "rate_limited")  # not `too_many_pending`, which a later message may have to mend
_KEPT_OF_A_CUT_BYTES = 1024
_CALL_SECONDS = 15


class Consumer:
    def __init__(self, door: Door, subscription: Subscription, counts: Counter[str]) -> None:
        self._door, self._subscription, self._counts = door, subscription, counts
        self._messages: AsyncIterator[Incoming]

    async def start(self, connection: BrokerConnection) -> None:
        source = self._subscription.source
        await connection.prepare(source)
        await connection.prepare(self._subscription.dead_letters_to)
        self._messages = await connection.subscribe(
            source, f"signoff.{self._door.live.settings.deployment}.{source}"
        )

    async def run(self, connection: BrokerConnection) -> None:
        async for message in self._messages:
            structlog.contextvars.clear_contextvars()
            refusal = await self._once_it_is_settled(message)
            async with asyncio.timeout(_CALL_SECONDS):
                if refusal:
                    log.warning("broker.dead_letter", code=refusal.code, detail=refusal.detail)
                    await self._to_the_dead_letters(connection, message.body, refusal)
                await message.ack()
            self._counts["dead_letter" if refusal else "taken"] += 1

    async def _once_it_is_settled(self, message: Incoming) -> SignoffError | None:
        """It is tried again here, since giving it back would lose its place and count as a failure."""
        pause = 0.25
        while True:
            try:
                await self._take(message)
                return None
            except LedgerDown as error:
                log.error("ledger.down", cause=str(error))
            except SignoffError as error:
                if error.code not in _PASSING:
                    return error
                log.warning("broker.waiting", code=error.code, detail=error.detail)
            except Exception:
                log.exception("broker.message_failed")
                return SignoffError(
                    "internal", "Signoff failed on this message; see its log. It may be sent again."
                )
            await asyncio.sleep(pause := min(pause * 2, 5))

    async def _take(self, message: Incoming) -> None:
        if len(message.body) > MAX_BYTES + _ENVELOPE_BYTES:
            raise too_large()
        body, requester = exact(parse(message.body)), self._subscription.requester
        if not isinstance(body, dict):
            raise invalid({"body": "must be a JSON object"})
        if "signature" in body:
            await signed.take(self._door.service, Envelope.read(message.body), PATIENCE_SECONDS)
        elif requester is None or "decision" in body:
            raise SignoffError(
                "unverified",
                "Send a signed envelope. An unsigned message can't decide, and needs the `as` setting.",
            )
        elif requester not in self._door.current_directory():
            raise SignoffError("unauthenticated", f"{requester} is no longer in the directory.")
        elif not isinstance(body.get("key"), str):
            raise SignoffError(
                "invalid_key", "Give a `key`: a string of 1 to 255 printable ASCII characters."
            )
        else:
            await proposing.submit(self._door, requester, body.pop("key"), body, dict(message.headers))

    async def _to_the_dead_letters(
        self, connection: BrokerConnection, body: bytes, refusal: SignoffError
    ) -> None:
        """Its body is unchanged, so that it can be mended and sent again."""
        headers = {
            "signoff-code": refusal.code,
            "signoff-reason": json.dumps(refusal.detail[:1000])[1:-1].replace(
                '\\"', '"'
            ),  # one line of ASCII
            "signoff-source": self._subscription.source,
        }
        to = self._subscription.dead_letters_to
        try:
            await connection.publish(Outgoing(to, body, headers))
        except TooLarge:
            cut = {"signoff-cut-from": str(len(body))}
            await connection.publish(Outgoing(to, body[:_KEPT_OF_A_CUT_BYTES], headers | cut))
