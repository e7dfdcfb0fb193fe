"""A payment provider that keeps books and misbehaves.

It never checks a version, since refusing a second payment would hide Signoff's mistake.
"""

import asyncio
from collections import Counter

from signoff import Inspection, Lookup, NotDone, Unreachable
from simulation.evidence import Call, Payment
from simulation.loop import OWNER, Process

TIMEOUT_SECONDS = 2
DEDUPLICATING = ("deduplicated", "retried")
WITH_LOOKUP = ("deduplicated", "looked_up")
SELF_RUN = ("self_run", "plain_self_run")
WITHOUT_INSPECT = ("plain", "plain_self_run")  # an API rules on these itself, and gives the permit
ACTIONS = ("blind", "looked_up", *DEDUPLICATING, "self_run", *WITHOUT_INSPECT)


class Provider:
    def __init__(self, world):
        self._world, self._itself = world, Process(world.loop, "provider")
        self._paid, self._closed, self._versions = {}, set(), Counter()

    def has_paid(self, key):
        return key in self._paid

    def will_tell(self, action, key, args):
        """Whether a lookup comes to an answer. Of an unpaid odd amount it says "not yet" for ever."""
        return action in WITH_LOOKUP and (key in self._paid or args["amount"] % 2 == 0)

    def change(self, order):
        self._versions[order] += 1
        self._world.evidence.order_changes.append((order, self._world.loop.time()))

    async def inspect(self, call):
        order = call.args["order"]
        has_versions = not order.startswith("unversioned")
        return await self._read(
            call, lambda: Inspection(resource=order, version=self._versions[order] if has_versions else None)
        )

    async def lookup(self, call):
        def answer():
            key = call.idempotency_key
            if key in self._paid:
                return Lookup(applied=True, result=self._paid[key])
            if final := self.will_tell(call.action, key, call.args):
                self._closed.add(key)
            return Lookup(applied=False, final=final)

        return await self._read(call, answer)

    async def execute(self, call):
        world, key = self._world, call.idempotency_key
        world.evidence.calls.append(made := Call(key, call.args, world.loop.time()))
        await world.upset("before a provider call", key)
        fault = world.fault_at("execute", key)
        delay = world.faults.seconds(TIMEOUT_SECONDS, 12) if fault and "slow" in fault else 0
        receipt = None
        if fault not in ("unreachable", "refuses", "drops the request"):  # it goes on if its caller dies
            paying = self._itself.spawn(self._pay(call, delay if fault == "slow to commit" else 0))
            receipt = await asyncio.shield(paying)
        await asyncio.sleep(world.loop.latency() + (delay if fault == "slow to reply" else 0))
        await world.upset("after a provider call", key)
        if fault == "unreachable":
            raise Unreachable("connection refused")
        if fault in ("drops the request", "commits and drops its reply"):
            raise ConnectionResetError
        if receipt is None:
            raise NotDone("declined")
        made.heard_a_success = OWNER.get()
        return receipt

    async def _pay(self, call, delay):
        world, key = self._world, call.idempotency_key
        await asyncio.sleep(world.loop.latency() + world.loop.dice.uniform(0, 1) + delay)
        if key in self._closed:
            return None
        if not (call.action in DEDUPLICATING and key in self._paid):
            self._paid[key] = f"receipt {len(world.evidence.payments) + 1}"
            self._versions[call.args["order"]] += 1
            world.evidence.payments.append(Payment(key, call.args, world.loop.time(), self._paid[key]))
            world.say(key, f"PAYS {call.args['amount']} on {call.args['order']}")
        return self._paid[key]

    async def _read(self, call, answer):
        world = self._world
        fault = world.fault_at("inspect or lookup", call.proposal_id)
        await asyncio.sleep(world.loop.latency())
        if fault == "unreachable":
            raise ConnectionRefusedError
        found = answer()
        await asyncio.sleep(world.faults.seconds(0.5, 3) if fault else world.loop.latency())
        await world.upset("after a provider call", call.proposal_id)
        return found
