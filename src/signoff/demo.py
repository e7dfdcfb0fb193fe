"""Run `signoff demo`: refunds on real Temporal and the example shop, with each result checked."""

import asyncio
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import click
import httpx

from signoff.client import AsyncGate
from signoff.config.places import SHOP_CONFIG
from signoff.ledger.store import Ledger
from signoff.ledger.verify import verify
from signoff.model.errors import SetupError, SignoffError
from signoff.model.views import Event, Proposal
from signoff.serving import listen
from signoff.worker import processes

_TIMEOUT_SECONDS = 30

# Nobody watches a demo for ten minutes, so two orders get the shop's rule with seconds for minutes.
_QUICK_RULES = """
- name: refund, escalated in seconds
  action: refund
  when: order_id == "order-1004" and amount_minor <= 100000
  effect: require_approval
  approver_role: support_lead
  remind_after: 1s
  escalate: [{after: 2s, to: support_manager}]
- name: refund, expired in seconds
  action: refund
  when: order_id == "order-1006" and amount_minor <= 100000
  effect: require_approval
  approver_role: support_lead
  expires_in: 2s
"""


class DemoFailed(SetupError):
    """The gate did not do what the story says."""


@dataclass
class Story:
    agent: AsyncGate
    lead: AsyncGate
    manager: AsyncGate
    shop: httpx.AsyncClient
    expected_payments: list[tuple[str, int]] = field(default_factory=list)

    def say(self, text: str, colour: str | None = None, *, title: bool = False) -> None:
        click.secho(text, fg=colour, bold=title, underline=title)

    def check(self, what: str, found: object, expected: object) -> None:
        if found != expected:
            raise DemoFailed(f"The demo failed. {what}: expected {expected}, but got {found}.")
        self.say(f"   ✓ {what}", "green")

    async def refund(self, order: int, amount: int, by: AsyncGate | None = None) -> Proposal:
        evidence = ["ticket-1: photos of the damage"]
        return await (by or self.agent).propose(
            "refund",
            _refund(order, amount),
            key=f"refund-{order}",
            reason="Arrived broken",
            evidence=evidence,
        )

    async def ends(self, proposal: Proposal, status: str) -> Proposal:
        ended = await self.agent.wait(proposal.id, timeout=_TIMEOUT_SECONDS)
        self.check(f"{ended.status}: {ended.explanation}", ended.status, status)
        if status == "succeeded":
            self.expected_payments.append((proposal.args["order_id"], proposal.args["amount_minor"]))
        return ended

    async def refused(self, what: str, attempt: Awaitable[object], code: str) -> None:
        try:
            await attempt
        except SignoffError as error:
            self.check(f"{what}: refused ({error.code})", error.code, code)
        else:
            self.check(what, "no refusal", code)

    async def allowed(self) -> None:
        """The agent refunds 42.00 RUB. Policy allows it."""
        await self.ends(await self.refund(1001, 4_200), "succeeded")

    async def approved(self) -> None:
        """The agent refunds 487.00 RUB. The support lead is asked, and approves."""
        proposal = await self.refund(1002, 48_700)
        self.check(f"{proposal.status}: {proposal.explanation}", proposal.status, "pending")
        await self.lead.approve(proposal.id, digest=proposal.digest, comment="The photos are clear")
        await self.ends(proposal, "succeeded")

    async def denied(self) -> None:
        """The agent refunds 5,000.00 RUB. Nobody is asked."""
        await self.ends(await self.refund(1003, 500_000), "denied")

    async def escalated(self) -> None:
        """The lead stays silent, is reminded, and the manager is called in."""
        proposal = await self.refund(1004, 73_000)
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            while "support_manager" not in (await self.agent.get(proposal.id)).approver_roles:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        notified = [
            (event.type, event.data["to"])
            for event in await self.agent.events(proposal.id)
            if "to" in event.data
        ]
        expected = [("asked", ["lead"]), ("reminded", ["lead"]), ("escalated", ["manager"])]
        self.check("one reminder for the lead, then one escalation to the manager", notified, expected)
        await self.manager.approve(proposal.id, digest=proposal.digest)
        await self.ends(proposal, "succeeded")

    async def changed_amount(self) -> None:
        """487.00 RUB is approved. Before it is paid, the agent makes it 847.00."""
        await self.manager.pause(action="refund", reason="to keep the moment before the payment open")
        first = await self.refund(1005, 48_700)
        await self.lead.approve(first.id, digest=first.digest)
        await self.refused("the same key with the new amount", self.refund(1005, 84_700), "key_reused")
        second = await self.agent.revise(first.id, _refund(1005, 84_700), digest=first.digest)
        await self.manager.resume(action="refund")
        self.check(
            "a revision voids the approval and waits for a new one",
            (second.status, second.votes),
            ("pending", []),
        )
        replay = self.lead.approve(second.id, digest=first.digest)
        await self.refused("the old approval on the new amount", replay, "digest_mismatch")
        await self.lead.reject(second.id, digest=second.digest, comment="We agreed on 487")
        await self.ends(first, "rejected")

    async def expired(self) -> None:
        """The lead approves after the deadline."""
        proposal = await self.ends(await self.refund(1006, 30_000), "expired")
        await self.refused(
            "the late approval", self.lead.approve(proposal.id, digest=proposal.digest), "expired"
        )

    async def repeated(self) -> None:
        """The lead clicks five times at once, and the agent sends its request again."""
        proposal = await self.refund(1007, 15_000)
        await asyncio.gather(*(self.lead.approve(proposal.id, digest=proposal.digest) for _ in range(5)))
        ended, again = await self.ends(proposal, "succeeded"), await self.refund(1007, 15_000)
        self.check(
            "one vote, and the same proposal for the repeat", (len(ended.votes), again.id), (1, ended.id)
        )

    async def changed_order(self) -> None:
        """Someone edits the order while the refund waits. Then the lead approves."""
        proposal = await self.refund(1008, 52_000)
        (await self.shop.patch("/orders/order-1008", json={"note": "replacement sent"})).raise_for_status()
        await self.lead.approve(proposal.id, digest=proposal.digest)
        await self.ends(proposal, "stale")

    async def self_approval(self) -> None:
        """The agent approves its own refund, and so does the lead."""
        for order, name, gate in ((1009, "agent", self.agent), (1010, "lead", self.lead)):
            own = await self.refund(order, 90_000, gate)
            await self.refused(
                f"{name}'s own refund", gate.approve(own.id, digest=own.digest), "self_approval"
            )
            await gate.withdraw(own.id)

    async def payments(self) -> None:
        payments = (await self.shop.get("/payments")).raise_for_status().json()
        for payment in payments:
            self.say(f"   {payment['id']}  {payment['order_id']}  {payment['amount_minor'] / 100:8.2f} RUB")
        paid = [(payment["order_id"], payment["amount_minor"]) for payment in payments]
        self.check(
            f"{len(paid)} payments: one for each proposal that succeeded, and no other",
            paid,
            self.expected_payments,
        )


def _refund(order: int, amount: int) -> dict[str, object]:
    return {"order_id": f"order-{order}", "amount_minor": amount, "currency": "RUB"}


async def run_demo(show_events: Callable[[Sequence[Event]], None]) -> None:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="signoff-demo-")))
        config, state = Path(shutil.copy(SHOP_CONFIG, folder)), folder / "state"
        (folder / "policy.yaml").write_text(_QUICK_RULES + SHOP_CONFIG.with_name("policy.yaml").read_text())
        click.echo("Starting Temporal, the ledger, a worker, the API and the shop ...")
        dev = await stack.enter_async_context(processes.dev(config, state, listen(0), shop=True))
        gates = [
            AsyncGate(dev.access.url, token=dev.access.token(name)) for name in ("agent", "lead", "manager")
        ]
        agent, lead, manager = [await stack.enter_async_context(gate) for gate in gates]
        shop = await stack.enter_async_context(
            httpx.AsyncClient(base_url=str(dev.access.shop), trust_env=False)
        )
        story = Story(agent, lead, manager, shop)

        parts = {
            "Four refunds": [story.allowed, story.approved, story.denied, story.escalated],
            "Five attempts at a wrong or a second payment": [
                story.changed_amount,
                story.expired,
                story.repeated,
                story.changed_order,
                story.self_approval,
            ],
        }
        for title, scenes in parts.items():
            story.say(f"\n{title}", title=True)
            for number, scene in enumerate(scenes, 1):
                story.say(f"{number}. {scene.__doc__}")
                await scene()

        escalated = await story.refund(1004, 73_000)
        story.say(f"\nThe audit trail of the escalated refund, {escalated.id}", title=True)
        show_events(await agent.events(escalated.id))
        with closing(Ledger(dev.live.config.ledger_url(state))) as ledger:
            audit = await ledger.read(verify)
        story.check(
            f"the ledger verifies: {audit.proposals} proposals, {audit.events} events", audit.findings, []
        )
        story.say("\nThe provider's own books", title=True)
        await story.payments()
