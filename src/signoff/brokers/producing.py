"""Publish events at least once. One proposal's go in order, and different proposals' side by side."""

import asyncio
from collections import Counter, defaultdict
from dataclasses import replace

from signoff.brokers.connection import BrokerConnection, Outgoing, TooLarge
from signoff.config.brokers import Publication
from signoff.model.values import JsonObject, canonical
from signoff.service.publishing import FeedCursor

_CALL_SECONDS = 15


class Producer:
    def __init__(self, follower: FeedCursor, publication: Publication, counts: Counter[str]) -> None:
        self._follower, self._publication, self._counts = follower, publication, counts

    async def start(self, connection: BrokerConnection) -> None:
        if not self._publication.exchange:
            await connection.prepare(self._publication.to)

    async def run(self, connection: BrokerConnection) -> None:
        while True:
            if (batch := await self._follower.next_batch()) is None:
                await asyncio.sleep(1)
                continue
            by_proposal = defaultdict(list)
            for event in batch.events:
                by_proposal[event["subject"]].append(event)
            await asyncio.gather(*(self._in_order(connection, events) for events in by_proposal.values()))
            await self._follower.advance(batch)

    async def _in_order(self, connection: BrokerConnection, events: list[JsonObject]) -> None:
        to, exchange = self._publication.to, self._publication.exchange
        for event in events:
            headers = {"content-type": "application/cloudevents+json"}
            message = Outgoing(to, canonical(event), headers, event["id"], event["subject"], exchange)
            async with asyncio.timeout(_CALL_SECONDS):
                try:
                    await connection.publish(message)
                except TooLarge:  # it would hold up all after it
                    await connection.publish(replace(message, body=canonical(_briefly(event))))
            self._counts["published"] += 1


def _briefly(event: JsonObject) -> JsonObject:
    data = event["data"]
    brief = {"data": {"status": data["data"].get("status")}, "truncated": True}
    return event | {
        "data": {name: it for name, it in data.items() if name not in ("result", "explanation")} | brief
    }
