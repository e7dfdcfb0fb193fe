"""The actions that the simulated config imports. Their hooks call the provider of the run under way."""

import asyncio

from pydantic import BaseModel

from signoff import Action, Call, action
from simulation.provider import (
    ACTIONS,
    DEDUPLICATING,
    SELF_RUN,
    TIMEOUT_SECONDS,
    WITH_LOOKUP,
    WITHOUT_INSPECT,
)


class Refund(BaseModel):
    order: str
    customer: str
    amount: int
    rule: str  # picks the policy's rule


async def _execute(args: Refund, call: Call):
    return await asyncio.get_running_loop().provider.execute(call)


async def _inspect(args, call):
    return await asyncio.get_running_loop().provider.inspect(call)


async def _lookup(args, call):
    return await asyncio.get_running_loop().provider.lookup(call)


def _declare(name):
    options = {"timeout": f"{TIMEOUT_SECONDS}s", "concurrency": 2}  # so few that some wait for a place
    if name in SELF_RUN:
        made = Action(name, args=Refund, report_within="5s", **options)
    else:
        made = action(name=name, idempotent=name in DEDUPLICATING, retry_for="15s", **options)(_execute)
    if name not in WITHOUT_INSPECT:
        made.inspect(_inspect)
    if name in WITH_LOOKUP:
        made.lookup(_lookup)
    return made


globals().update({name: _declare(name) for name in ACTIONS})
