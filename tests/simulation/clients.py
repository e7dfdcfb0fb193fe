"""How people and services reach an API: they repeat what had no answer, and write down what they are told."""

import asyncio
from dataclasses import replace

from signoff.model.errors import LedgerDown, SignoffError
from signoff.model.state import proposal_id
from signoff.service import commands, proposing, queries
from simulation.evidence import Exchange

_PATIENCE_SECONDS = 15


class Clients:
    def __init__(self, world):
        self._world = world

    async def read(self, id):
        """As the operator, who may read everything."""
        while True:
            api = self._world.loop.dice.choice(self._world.gate.apis)
            try:
                if api.is_running:
                    return await queries.proposal(api.door, "operator", id)
            except LedgerDown:
                pass
            await asyncio.sleep(0.5)

    async def propose(self, actor, key, body):
        def call(door):
            return proposing.propose(door, actor, key, body)

        return await self.request(actor, "propose", proposal_id("default", actor, key), body, call)

    async def send(self, actor, kind, state, body, *, tries=1000):
        """A browser gives its requests no id, as the Python client does. So it is with half of these."""

        def call(door):
            door = replace(door, name="inbox") if "passkey" in body else door
            return commands.send(door, kind, actor, state.id, body)

        said, has_an_id = body | {"shown": state.request.args}, self._world.loop.dice.random() < 0.5
        return await self.request(actor, kind, state.id, said, call, tries=tries, has_an_id=has_an_id)

    async def request(self, actor, verb, about, said, call, *, tries=1000, has_an_id=True):
        """The API's answer, or None if it refused or never gave one."""
        world, loop = self._world, self._world.loop
        world.evidence.exchanges.append(exchange := Exchange(actor, verb, about, said, loop.time()))
        request_id = str(len(world.evidence.exchanges)) if has_an_id else None
        world.say(about, f"{actor} sends {verb} {said.get('decision') or said.get('option') or ''}")
        for _ in range(tries):
            try:
                result = await self._try(actor, request_id, call, about)
            except SignoffError as refusal:
                if refusal.code != "unavailable":
                    return self._note(exchange, refusal.code, None)
            except (LedgerDown, TimeoutError):
                pass
            else:
                return self._note(exchange, "ok" if getattr(result, "counted", True) else "accepted", result)
            exchange.had_a_silent_try = True
            await asyncio.sleep(0.5)
        return None

    async def _try(self, actor, request_id, call, about):
        world = self._world
        api = world.loop.dice.choice(world.gate.apis)

        async def serve():
            if actor not in api.door.current_directory():
                raise SignoffError("unauthenticated", "They are not in the directory.")
            return await call(replace(api.door, request_id=request_id))

        # A request with no id that waits in a frozen API's socket can't be told from a new one.
        if api.died_at is not None or not (api.is_running or request_id):
            raise TimeoutError
        serving = api.spawn(serve())
        await asyncio.wait([serving], timeout=_PATIENCE_SECONDS)
        if not serving.done() or world.fault_at("request", about):
            raise TimeoutError
        return serving.result()

    def _note(self, exchange, answer, result):
        exchange.answer, exchange.answered_at = answer, self._world.loop.time()
        if state := getattr(result, "state", None):
            exchange.told = {"status": state.status.value, "digest": state.digest, "permit": result.permit}
        self._world.say(exchange.proposal, f"{exchange.actor} is told, of {exchange.verb}: {answer}")
        return result
