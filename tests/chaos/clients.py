"""Requesters, approvers and an operator, over plain HTTP. They write down every answer."""

import asyncio
import random
import time
from contextlib import suppress
from datetime import datetime

import httpx

from chaos.checker import Exchange
from chaos.cluster import Broken
from chaos.script import STORIES

_PATIENCE_SECONDS = 180


class Clients:
    def __init__(self, http, urls, tokens, seed):
        self._http, self._urls, self._tokens, self._seed = http, urls, tokens, seed
        self.exchanges, self.for_the_calm = [], []

    async def play(self, case):
        dice = random.Random(f"{self._seed} {case.order}")
        body = {"action": case.action, "args": case.args, "reason": "Arrived broken"}
        body["on_behalf_of"] = STORIES[case.story].on_behalf_of
        first = dice.randrange(2)
        copies = [
            self._send(case.order, "agent", "propose", "", body, first + n)
            for n in range(1 + case.sent_twice)
        ]
        proposal, *_ = await asyncio.gather(*copies)
        if not (moves := STORIES[case.story].moves):
            return
        # Reading moves nothing along, as proposing again would: a 202 must be enough.
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while proposal.get("status") == "received" and time.monotonic() < deadline:
            await asyncio.sleep(0.5)
            proposal = await self._send(case.order, "agent", "read", f"/{proposal['id']}", None, first)
        if not proposal.get("digest"):
            return
        self.for_the_calm += [(case, proposal, move) for move in moves if move.when == "in the calm"]
        left = datetime.fromisoformat(proposal["expires_at"]).timestamp() - time.time()
        delays = {"soon": (0, 0.1), "at the deadline": (left - 0.6, left + 0.1)}
        racing = [
            self.move(case, proposal, move, dice.uniform(*delays[move.when]), first + n)
            for n, move in enumerate(moves)
            if move.when in delays
        ]
        await asyncio.gather(*racing)

    async def move(self, case, proposal, move, delay=0, api=0):
        await asyncio.sleep(delay)
        path, body = {
            "approve": ("decisions", {"decision": "approve", "digest": proposal["digest"]}),
            "misapprove": ("decisions", {"decision": "approve", "digest": "sha256:" + "0" * 64}),
            "reject": ("decisions", {"decision": "reject", "digest": proposal["digest"]}),
            "withdraw": ("withdrawal", {}),
        }[move.verb]
        await self._send(case.order, move.actor, move.verb, f"/{proposal['id']}/{path}", body, api)

    async def settle(self, order, proposal_id, applied):
        body = {"applied": applied, "comment": "From the provider's books"}
        await self._send(order, "operator", "settle", f"/{proposal_id}/settlement", body, 0)

    async def _send(self, order, actor, verb, path, body, api):
        """Repeats at the other API until there is an answer, but never after a 202."""
        headers = {"Authorization": f"Bearer {self._tokens[actor]}", "Idempotency-Key": order}
        method, deadline = "GET" if body is None else "POST", time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            url, sent_at, code, told = f"{self._urls[api % 2]}/v1/proposals{path}", time.time(), None, {}
            with suppress(httpx.TransportError):
                response = await self._http.request(method, url, json=body, headers=headers)
                code = response.status_code
                if response.is_success:
                    told = {name: response.json()[name] for name in ("id", "status", "digest", "expires_at")}
            self.exchanges.append(Exchange(order, actor, verb, sent_at, code, told))
            if code is not None and code < 500 and code != 429:
                return told
            api += 1
            await asyncio.sleep(0.5)
        raise Broken(f"{actor} had no answer in {_PATIENCE_SECONDS} s, trying to {verb} {order}")
