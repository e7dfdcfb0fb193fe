"""What the doors and the workers do alike: take proposals in, read messages, and reach a workflow."""

from dataclasses import dataclass
from functools import cached_property
from random import SystemRandom

from signoff import lifecycle
from signoff.config.live import Live
from signoff.desk.courier import Courier
from signoff.desk.cover import Cover
from signoff.ledger import learning
from signoff.ledger.store import Ledger
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle.draft import Step
from signoff.lifecycle.messages import ChildEnded, Message, Restored, Sample
from signoff.model.directory import Directory
from signoff.model.state import ASKING_EVENTS, State, Status

LOST = "lost "  # and a proposal's id, among the ledger's settings
_chance = SystemRandom()


@dataclass(frozen=True)
class Desk:
    live: Live
    ledger: Ledger
    courier: Courier

    @property
    def deployment(self) -> str:
        return self.live.settings.deployment

    @cached_property
    def cover(self) -> Cover:
        return Cover(self.live)

    @property
    def directory(self) -> Directory:
        """With the absences in force."""
        return self.cover.directory(self.ledger.now())

    async def refresh(self) -> None:
        await self.ledger.glance(lambda reader: self.cover.absences(reader, self.ledger.now()))

    async def get(self, proposal_id: str) -> State:
        return await self.ledger.glance(lambda reader: reader.get(proposal_id))

    def apply(self, writer: Writer, state: State, message: Message, signed: Signed | None = None) -> Step:
        """Run one step of the lifecycle on a state that `writer` has read, and store it.

        All that follows from it is in the same transaction, so that no crash can come between.
        """
        step, before = (
            lifecycle.step(state, message, self.cover.exactly(writer), writer.now),
            len(writer.written),
        )
        writer.save(state, step, signed)
        for _, event in writer.written[before:]:
            if event.type in ASKING_EVENTS and event.type != "reminded":
                self.cover.count(writer, event.data["to"])
        new = step.state
        if new.feedback and not state.feedback:
            learning.take_in(writer, new)
        if new.final and not state.final:
            self._after_the_end(writer, new)
        return step

    def doubt_if_lost(self, writer: Writer, state: State) -> State:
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
            plan = self.apply(writer, writer.get(state.plan_id), ChildEnded(state)).state
            writer.stirred += [plan.id] if plan.final else []

    async def commit(self, proposal_id: str, message: Message) -> Step:
        return await self.ledger.write(lambda writer: self.apply(writer, writer.get(proposal_id), message))
