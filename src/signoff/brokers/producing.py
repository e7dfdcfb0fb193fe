"""Publish events at least once. One proposal's go in order, and different proposals' side by side."""

import asyncio
from collections import Counter, defaultdict

from signoff.brokers.connection import MOST_BYTES, BrokerConnection, Outgoing
from signoff.config.brokers import Publication
from signoff.model.values import JsonObject, canonical
from signoff.service.publishing import FeedFollower

_CALL_SECONDS = 15


class Producer:
    def __init__(self, follower: FeedFollower, publication: Publication, counts: Counter[str]) -> None:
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
            async with asyncio.timeout(_CALL_SECONDS):
                await connection.publish(
                    Outgoing(to, _fitted(event), headers, event["id"], event["subject"], exchange)
                )
            self._counts["published"] += 1


def _fitted(event: JsonObject) -> bytes:
    """An event that the broker refused for its size would hold up all after it."""
    if len(whole := canonical(event)) <= MOST_BYTES:
        return whole
    data = event["data"]
    brief = {"data": {"status": data["data"].get("status")}, "result": None, "truncated": True}
    return canonical(event | {"data": data | brief})
