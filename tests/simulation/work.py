"""What requesters, approvers and the operator do. The dice choose, within what each of them can see."""

import asyncio
from contextlib import suppress

from signoff import NotDone
from signoff.model.hooks import Call
from signoff.service import commands, grants
from signoff.service.presenting import present_permit
from simulation import rules
from simulation.gate import DATABASE
from simulation.loop import moment
from simulation.provider import ACTIONS, WITHOUT_INSPECT

_VOTERS = {"lead": 0.7, "lead2": 0.6, "everything": 0.5, "manager": 0.5, "deputy": 0.3, "agent": 0.05}
_HABITS = {
    ("approve",): 24,
    ("approve", "approve"): 2,
    ("approve", "retract"): 5,
    ("approve", "retract", "approve"): 2,
    ("approve", "retract", "approve", "retract"): 4,
    ("reject",): 1,
    ("revise",): 2,
    ("ask", "approve"): 2,
    ("ask",): 1,
    ("approve another digest",): 1,
}
_RULES = dict.fromkeys(rules.POLICIES["usual"], 2) | {"allowed": 6, "limited": 4, "two": 4, "forbidden": 1}
_RULES |= {"granted": 1, "granted by two": 1, "passkey": 1}


class Work:
    """People do as they like."""

    _TOOL_ERRORS = 0.1

    def __init__(self, world):
        self._world, self._dice, self._clients = world, world.loop.dice, world.clients
        self._followed, self.orders = set(), []

    async def story(self, number):
        dice = self._dice
        call = self._a_call(number)
        if dice.random() < 0.15:
            steps = [call, *(self._a_call(f"{number}.{n}") for n in range(dice.choice((1, 1, 2))))]
            call = {"action": "signoff.plan", "args": {"steps": steps}}
        body = call | {
            "reason": "Arrived broken",
            "confidence": dice.choice((None, 0.1, 0.6, 0.8, 1)),
            "on_behalf_of": dice.choice((None, None, None, "lead")),
        }
        body |= {"claim": True} if dice.random() < 0.6 else {}
        requester = dice.choice(("agent", "agent", "agent", "other_agent", "everything"))
        copies = 1 + (dice.random() < 0.1)
        repeats = 4 * call["args"].get("rule", "").startswith("granted")
        await asyncio.gather(
            *(self.propose(requester, f"key-{number}", body) for _ in range(copies)),
            *(self._the_like(requester, f"{number}.{n}", body) for n in range(repeats)),
        )

    async def _the_like(self, requester, number, body):
        """Later, so that a grant may cover it."""
        await asyncio.sleep(self._dice.uniform(3, 20))
        call = self._a_call(number)
        call["args"]["rule"] = body["args"]["rule"]
        await self.propose(requester, f"key-{number}", body | call)

    def _a_call(self, number):
        dice = self._dice
        # Where an order has versions, the precondition stops most second payments, and so hides their cause.
        which = f"shared-{len(self.orders) // 25}" if dice.random() < 0.3 else number
        self.orders.append(order := f"{dice.choice(('versioned', 'unversioned'))}-{which}")
        if (action := dice.choice(ACTIONS)) in WITHOUT_INSPECT:  # Signoff can't tell that it shares an order
            order = f"unversioned-own-{number}"
        (rule,) = dice.choices(list(_RULES), list(_RULES.values()))
        customer = f"customer-{len(self.orders) // 40}"
        args = {"order": order, "customer": customer, "amount": dice.randint(100, 600), "rule": rule}
        return {"action": action, "args": args}

    async def propose(self, requester, key, body):
        if answer := await self._clients.propose(requester, key, body):
            await asyncio.gather(
                self.follow(answer.state.id), *([self._use(answer)] if answer.permit else [])
            )
        return answer

    async def follow(self, proposal_id):
        """Until it has ended, with all that was made from it."""
        if proposal_id in self._followed:
            return
        self._followed.add(proposal_id)
        begun, has_been_read = [], False
        while True:
            state = await self._clients.read(proposal_id)
            if state.digest and not has_been_read:
                has_been_read = True
                begun += map(asyncio.create_task, self._reactions(state))
            heirs = [each for each in (*state.children, state.superseded_by) if each]
            begun += [asyncio.create_task(self.follow(each)) for each in heirs if each not in self._followed]
            if state.final:
                break
            if state.status == "approved" and state.run_by == "requester":
                await asyncio.gather(*(self._run_it(state) for _ in range(self._racing_claims())))
            await asyncio.sleep(self._dice.uniform(0.2, 3))
        await asyncio.gather(*begun, self._afterwards(state))

    def _racing_claims(self):
        return 1 + (self._dice.random() < 0.3)

    def _reactions(self, state):
        dice = self._dice
        if state.kind == "question":
            return [self._answer(state, name) for name in dice.sample(["lead", "manager", "operator"], 3)]
        found = []
        if state.status == "pending":
            for name in (name for name, chance in _VOTERS.items() if dice.random() < chance):
                found.append(self._act(state, name, *dice.choices(list(_HABITS), list(_HABITS.values()))))
        if state.granted_on and dice.random() < 0.3:
            found.append(self._end_the_grant(state.granted_on))
        for move in ("withdraw", "revise", "reply"):
            found += [self._act(state, state.requester, [move])] if dice.random() < 0.06 else []
        return found

    async def _afterwards(self, state):
        """What went stale or expired may be proposed again."""
        if state.status in ("stale", "expired") and not state.parent and self._dice.random() < 0.2:
            await self._act(state, state.requester, ["revise"])

    async def _act(self, state, name, moves):
        for move in moves:
            await asyncio.sleep(self._dice.choice((0.01, 0.3, 2, 6)) * self._dice.random())
            kind, body = self._message(state, move)
            if move == "approve" and state.ruling and state.ruling.passkey and self._dice.random() < 0.6:
                now, seen = moment(self._world.loop.time()), state.retracted.count(name)
                body = rules.DEVICES[name].approval(name, state, now, retractions=seen)
            answer = await self._clients.send(name, kind, state, body, tries=self._dice.choice((1, 5, 5)))
            if kind == "revise" and answer and answer.state.superseded_by:
                await self.follow(answer.state.superseded_by)

    def _message(self, state, move):
        if move == "revise":
            return "revise", {"digest": state.digest, "args": self._revised(state.request.args)}
        if move in ("ask", "reply"):
            return "comment", {"text": f"I {move}", "needs_reply": move == "ask"}
        if move in ("retract", "withdraw"):
            return move, {}
        digest = "sha256:0" if move == "approve another digest" else state.digest
        body = {"decision": move.split()[0], "digest": digest}
        if move == "approve" and state.ruling and state.ruling.grant and self._dice.random() < 0.8:
            body["grant_for"] = self._dice.choice(("3s", "20s", "20s"))
        return "decide", body

    def _revised(self, args):
        if "steps" in args:
            first, *rest = args["steps"]
            return {"steps": [first | {"args": self._revised(first["args"])}, *rest]}
        rule = "allowed" if self._dice.random() < 0.15 else args["rule"]
        return args | {"amount": args["amount"] + self._dice.choice((-31, -10, -1, 25)), "rule": rule}

    async def _end_the_grant(self, given_on):
        def call(door):
            return grants.end(door, "operator", "g" + given_on.removeprefix("p"))

        await self._clients.request("operator", "end the grant", given_on, {}, call, tries=3)

    async def _answer(self, question, name):
        await asyncio.sleep(self._dice.uniform(0, 12))
        option = self._dice.choice(("retry", "retry", "retry", "skip", "cancel"))
        await self._clients.send(name, "answer", question, {"option": option}, tries=5)

    async def _run_it(self, state):
        name = state.requester
        claimed = await self._clients.request(
            name, "claim", state.id, {}, lambda door: commands.claim(door, name, state.id), tries=3
        )
        if claimed:
            await self._use(claimed)

    async def _use(self, claimed):
        state, name = claimed.state, claimed.state.requester
        permit = present_permit(state, claimed.permit)
        call = Call(**permit.model_dump(include=set(Call.model_fields)))
        report = {"permit": permit.permit, "outcome": "unknown"}
        with suppress(ConnectionResetError):
            try:
                report |= {"outcome": "succeeded", "result": await self._world.provider.execute(call)}
            except NotDone:
                report |= {"outcome": self._dice.choice(("failed", "failed", "stale"))}
            if self._dice.random() < self._TOOL_ERRORS:  # whether or not it has paid
                report = {"permit": permit.permit, "outcome": "errored"}
        await self._clients.send(name, "report", state, report)

    async def keep_settling(self):
        """By the provider's books as they are, which a slow call may still change."""
        world, provider = self._world, self._world.provider
        while True:
            await asyncio.sleep(self._dice.uniform(1, 8))
            for (proposal_id,) in DATABASE.execute(
                "SELECT id FROM proposals WHERE status = 'unknown'"
            ).fetchall():
                state = await self._clients.read(proposal_id)
                # In the calm, Signoff must find out by itself whatever a lookup can tell.
                if world.faults.is_calm and provider.will_tell(
                    state.request.action, state.id, state.request.args
                ):
                    continue
                body = {"applied": provider.has_paid(state.id), "comment": "From the provider's books"}
                name = self._dice.choice(("operator", "operator", "everything"))
                asyncio.create_task(self._clients.send(name, "settle", state, body, tries=2))  # noqa: RUF006


class Orderly(Work):
    """The lead approves what is asked, and nobody does anything else. One action is claimed at once."""

    _TOOL_ERRORS = 0

    async def story(self, number, action="blind"):
        args = {"order": f"unversioned-plain-{number}", "customer": "customer", "amount": 100, "rule": "one"}
        body = {"action": action, "args": args, "reason": "Late"}
        if action == "plain_self_run":
            body |= {"args": args | {"rule": "allowed"}, "claim": True}
        return await self.propose("agent", f"plain-{number}", body)

    def _reactions(self, state):
        return [self._clients.send("lead", "decide", state, {"decision": "approve", "digest": state.digest})]

    def _racing_claims(self):
        return 1

    async def _afterwards(self, state):
        pass
