"""What every use case works with, and the one way in which a proposal's state is changed."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from random import SystemRandom
from typing import get_args

from signoff import lifecycle
from signoff.config.live import LiveConfig
from signoff.ledger import grants, learning, needs
from signoff.ledger.reader import LOST
from signoff.ledger.store import Ledger
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle.clock import wake_at
from signoff.lifecycle.draft import Transition
from signoff.lifecycle.grants import ends_at
from signoff.lifecycle.messages import (
    Attempted,
    ChildEnded,
    Execute,
    Hold,
    Message,
    NoLongerNeeded,
    Restored,
    Sample,
    StepCorrected,
    StepWaits,
    Tick,
)
from signoff.lifecycle.plans import what_a_step_waits_for
from signoff.model.directory import Directory
from signoff.model.hooks import HookName
from signoff.model.state import ASKING_EVENTS, CLAIMED, LATE_EVENTS, State, Status
from signoff.policy.rules import Policy
from signoff.service.allowances import Allowances
from signoff.service.availability import Availability
from signoff.service.bulkhead import Bulkhead, CallerKind
from signoff.service.signalling import Signals
from signoff.service.workflow_client import WorkflowClient

_EXPIRING_AT_ONCE = 64
_EXPIRING_SECONDS = 1
_chance = SystemRandom()


@dataclass(eq=False)
class Service:
    live: LiveConfig
    ledger: Ledger
    workflows: WorkflowClient
    # A restored ledger may not know what has run. While this is false, we give no permit and expire nothing.
    is_checked_for_a_restore: bool = True
    _kept_policies: set[str] = field(default_factory=set)  # the versions that the ledger is known to have

    def __post_init__(self) -> None:
        self.signals = Signals(self.ledger, self.workflows)
        self.ledger.send_signals = self.signals.send
        self.allowances = Allowances(self.live, self.ledger.now)
        self._bulkheads: dict[tuple[str, HookName], Bulkhead] = {}
        self._with_bulkheads: object = None
        self.may_wake_others = asyncio.Event()  # set when work ends here, which frees a place or a resource

    @property
    def deployment(self) -> str:
        return self.live.settings.deployment

    @property
    def bulkheads(self) -> Mapping[tuple[str, HookName], Bulkhead]:
        """They follow edits of the actions. Those of a removed one stay, since its calls may be under way."""
        if (actions := self.live.actions) is not self._with_bulkheads:
            found = dict(self._bulkheads)
            for (name, action), hook in product(actions.items(), get_args(HookName)):
                if (name, hook) not in found or found[name, hook].size != action.options.concurrency:
                    found[name, hook] = Bulkhead(action.options.concurrency, action.timeout.total_seconds())
            self._bulkheads, self._with_bulkheads = found, actions
        return self._bulkheads

    @cached_property
    def availability(self) -> Availability:
        return Availability(self.live)

    @property
    def directory(self) -> Directory:
        """The directory with the absences that are in force."""
        return self.availability.directory(self.ledger.now())

    async def refresh(self) -> None:
        if self.live.latest_settings.scim:
            await self.ledger.read(self.availability.synced)
        await self.ledger.read_by_key(lambda reader: self.availability.absences(reader, self.ledger.now()))

    async def keep_policy(self) -> None:
        if (policy := self.live.policy).version not in self._kept_policies:
            await self.ledger.write(lambda writer: writer.keep_policy(policy.version, policy.source))
            self._kept_policies.add(policy.version)

    def policy_in_force(self, writer: Writer) -> Policy:
        """For a ruling, which names its policy by version. The ledger gets that text in the same commit."""
        self.live.require_current()
        if (policy := self.live.policy).version not in self._kept_policies:
            writer.keep_policy(policy.version, policy.source)
        return policy

    async def take_a_place(self, action: str, hook: HookName, state: State) -> Callable[[], None] | None:
        """`LocalGate` has no timers that would wake a probe, so there every call is made."""
        caller: CallerKind = "retrying" if state.status in CLAIMED else "new"
        is_let_in = self.workflows.works_at_once or (state.held and state.status not in CLAIMED)
        return await self.bulkheads[action, hook].enter("woken" if is_let_in else caller)

    async def get(self, proposal_id: str) -> State:
        return await self.ledger.read_by_key(lambda reader: reader.get(proposal_id))

    def apply(
        self,
        writer: Writer,
        state: State,
        message: Message,
        signed: Signed | None = None,
        directory: Directory | None = None,
    ) -> Transition:
        """Run one step of the lifecycle on a state that `writer` has read, and store it.

        All that follows from it is in the same transaction, so that no crash can come between.
        A caller that has just read the `directory` in that transaction may pass it.
        """
        step = lifecycle.step(state, message, directory or self.availability.directory_in(writer), writer.now)
        before = len(writer.written)
        writer.save(state, step, signed)
        for _, event in writer.written[before:]:
            if event.type in ASKING_EVENTS and event.type != "reminded":
                self.availability.count_interruptions(writer, event.data["to"])
        new = step.state
        if new.held and isinstance(message, Hold | Execute | Attempted):
            _keep_waiting(writer, new, message)
        self._follow_grants(writer, state, step)
        if new.feedback and not state.feedback:
            learning.learn_from(writer, new)
        if new.final and not state.final:
            self._after_the_end(writer, new)
        elif new.plan_id and any(event.type in LATE_EVENTS for event in step.events):
            self._correct_the_plan(writer, writer.get(new.plan_id), new)
        elif new.plan_id and what_a_step_waits_for(new) != what_a_step_waits_for(state):
            self.apply(writer, writer.get(new.plan_id), StepWaits(new))
        return step

    def _follow_grants(self, writer: Writer, old: State, step: Transition) -> None:
        new = step.state
        if (
            any(event.type == "approved" for event in step.events)
            and new.grant_scope
            and (end := ends_at(new))
        ):
            grants.keep(writer, new.id, new.grant_scope, end)
        for covered in (None if old.granted_on else new, step.successor and step.successor.state):
            if covered and covered.granted_on:
                grants.count_a_use(writer, covered.granted_on)

    def mark_unknown_if_lost(self, writer: Writer, state: State) -> State:
        """A restored ledger lacks proposals that have run, and the same key gives the same id again.

        A step's id depends on what came before it, so every new step of such a plan is in doubt.
        """
        if all(writer.setting(LOST + each) is None for each in (state.id, state.plan_id) if each):
            return state
        return self.apply(writer, state, Restored(may_have_run=True)).state

    def _after_the_end(self, writer: Writer, state: State) -> None:
        if (
            state.status is Status.SUCCEEDED
            and state.ruling
            and (state.ruling.sampling or state.ruling.over_budget)
        ):
            self.apply(writer, state, Sample(_chance.random()))
        if state.plan_id:
            plan = writer.get(state.plan_id)
            done = writer.earlier_success(plan, state)
            # In a ledger of format 1, the plan was not told of a late success when that came.
            if done and done.parent and plan.steps[done.parent.index].status != "succeeded":
                plan = self.apply(writer, plan, StepCorrected(done)).state
            plan = self.apply(writer, plan, ChildEnded(state)).state
            if plan.final:
                writer.wake(plan.id)

    def _correct_the_plan(self, writer: Writer, plan: State, step: State) -> None:
        present = writer.get(self.apply(writer, plan, StepCorrected(step)).state.children[-1])
        is_about_that_step = present.parent and step.parent and present.parent.index == step.parent.index
        if step.late_success and is_about_that_step and not present.final:
            self.apply(writer, present, NoLongerNeeded(step.id))
            writer.wake(present.id)

    async def commit(
        self, proposal_id: str, message: Message, wake_if: Callable[[Transition], object] = lambda step: False
    ) -> Transition:
        """`wake_if` says whether it is news to the proposal's workflow."""

        def change(writer: Writer) -> Transition:
            if wake_if(step := self.apply(writer, writer.get(proposal_id), message)):
                writer.wake(proposal_id)
            return step

        return await self.ledger.write(change, needs.to_change(proposal_id))

    async def apply_the_clock(self, state: State, *, wake: bool = False) -> State:
        """It commits only if the time, or a change in the directory, does something to this state."""
        now = self.ledger.now()
        is_due = now >= (wake_at(state, now) or now) and not state.final
        if is_due or lifecycle.step(state, Tick(), self.directory, now).events:
            return (await self.commit(state.id, Tick(), lambda step: wake and step.events)).state
        return state

    async def make_up_for_lost_signals(self) -> None:
        """Not on a ledger that may have been restored: a new workflow would hide that the old one is gone."""
        if self.is_checked_for_a_restore:
            await self.signals.send_the_due()

    async def expire_the_overdue(self) -> None:
        """Every process does this, so that an expiry needn't wait its turn among Temporal's timers."""
        ledger = self.ledger
        while self.is_checked_for_a_restore:
            ids = await ledger.read(lambda reader: reader.overdue_ids(ledger.now(), _EXPIRING_AT_ONCE))
            try:
                async with asyncio.timeout(_EXPIRING_SECONDS):
                    steps = await asyncio.gather(*(self.commit(each, Tick()) for each in ids))
            except TimeoutError:  # a frozen transaction holds one of them, and mustn't hold up later ones
                return
            if len(ids) < _EXPIRING_AT_ONCE or not any(step.events for step in steps):
                return


def _keep_waiting(writer: Writer, state: State, message: Hold | Execute | Attempted) -> None:
    if isinstance(message, Hold):
        writer.keep_waiting(state, message.obstacle.action or state.request.action, message.obstacle.hook)
    else:
        writer.keep_waiting(state, state.request.action, "execute")
