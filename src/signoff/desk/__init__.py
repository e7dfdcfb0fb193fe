"""What the doors and the workers do alike: take proposals in, read messages, and reach a workflow."""

from dataclasses import dataclass

from signoff import lifecycle
from signoff.config.live import Live
from signoff.desk.courier import Courier
from signoff.ledger.store import Ledger
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle.draft import Step
from signoff.lifecycle.messages import ChildEnded, Message
from signoff.model.state import State


@dataclass(frozen=True)
class Desk:
    live: Live
    ledger: Ledger
    courier: Courier

    @property
    def deployment(self) -> str:
        return self.live.settings.deployment

    async def get(self, proposal_id: str) -> State:
        return await self.ledger.read(lambda reader: reader.get(proposal_id))

    def apply(self, writer: Writer, state: State, message: Message, signed: Signed | None = None) -> Step:
        """Run one step of the lifecycle on a state that `writer` has read, and store it."""
        step = lifecycle.step(state, message, self.live.directory, writer.now)
        writer.save(state, step, signed)
        if state.plan_id and step.state.final and not state.final:
            # In the same transaction, so that no crash can leave a plan behind its step.
            plan = self.apply(writer, writer.get(state.plan_id), ChildEnded(step.state)).state
            writer.stirred += [plan.id] if plan.final else []
        return step

    async def commit(self, proposal_id: str, message: Message) -> Step:
        return await self.ledger.write(lambda writer: self.apply(writer, writer.get(proposal_id), message))
