"""Wake held proposals once they can go on. Until then they have no activity, and Temporal does nothing.

A worker looks at the ledger twice a second, and whenever it has finished some work. It goes by how things
stand and not by what has happened, so no crash or race can lose a wake-up.
"""

import asyncio
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from signoff.ledger import waiting
from signoff.ledger.reader import Reader
from signoff.ledger.waiting import HeldGroup
from signoff.ledger.writer import Writer
from signoff.service.core import Service

_AT_ONCE = 16  # for each hook, so that a resume doesn't crowd out other actions
_FOR_THE_HOOK = ("action_busy", "inspect_down", "provider_down")
_REST_SECONDS = 0.02


class Waker:
    def __init__(self, service: Service, queues: Collection[str]) -> None:
        self._service, self._queues = service, queues

    async def wake_the_ready(self) -> None:
        ledger = self._service.ledger
        self._service.may_wake_others.clear()
        groups = await ledger.read_by_key(lambda reader: waiting.held(reader.connection, ledger.now()))
        if not (room := self._room_for(groups)):
            return

        def find(reader: Reader) -> list[str]:
            ids, taken = [], Counter[tuple[str, str]]()
            for group, most in room.items():
                if (left := most - taken[group.action, group.hook]) > 0:
                    ids += (found := waiting.ready(reader.connection, group, ledger.now(), left))
                    taken[group.action, group.hook] += len(found)
            return ids

        def wake(writer: Writer) -> None:
            for proposal_id in waiting.take(writer.connection, ready, writer.now):
                writer.wake(proposal_id)

        if ready := await ledger.read(find):
            await ledger.write(wake)

    async def rest(self, seconds: float) -> None:
        await asyncio.sleep(_REST_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._service.may_wake_others.wait()

    def _room_for(self, groups: list[HeldGroup]) -> dict[HeldGroup, int]:
        """Those that haven't tried the hook come first, so that a probe isn't spent on a hopeless one."""
        live, woken, room = self._service.live, Counter[tuple[str, str]](), {}
        for group in groups:
            woken[group.action, group.hook] += group.woken
        for group in sorted(groups, key=lambda group: group.held_for != "action_busy"):
            if group.due and group.action in live.actions:
                most = _AT_ONCE
                if group.held_for in _FOR_THE_HOOK:
                    is_ours = live.queue_of(group.action) in self._queues
                    most = min(self._service.bulkheads[group.action, group.hook].room, most) if is_ours else 0
                room[group] = most - woken[group.action, group.hook]
        return {group: most for group, most in room.items() if most > 0}
