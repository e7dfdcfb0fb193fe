"""What would become of a proposal. It inspects and judges, and stores nothing."""

import asyncio
from functools import partial

from temporalio import activity

from signoff import lifecycle
from signoff.actions.definition import Outage
from signoff.activities import admit, errands
from signoff.activities.judging import admission
from signoff.activities.pacing import refusal
from signoff.config.live import OutOfDate
from signoff.desk import Desk, intake
from signoff.desk.presenting import present
from signoff.ledger.writer import Signed, Writer
from signoff.model import views
from signoff.model.envelope import CHECK, Envelope, unverified
from signoff.model.errors import SignoffError
from signoff.model.hooks import Inspection
from signoff.model.state import State, Status
from signoff.policy.explaining import explain
from signoff.workflows import wire

_EFFECTS = {Status.DENIED: "deny", Status.PENDING: "require_approval"}


class Checks:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    @activity.defn(name=wire.RUN_CHECK)
    async def run_check(self, message: bytes) -> str:
        try:
            return (await self.signed(message)).model_dump_json()
        except SignoffError as error:
            raise refusal(error) from None
        except OutOfDate as error:
            raise refusal(SignoffError("unavailable", str(error))) from None

    async def signed(self, message: bytes) -> views.Check:
        desk, envelope = self._desk, Envelope.read(message)
        key = envelope.verify(desk.live.directory, desk.deployment, CHECK)
        if envelope.kind != "check":
            raise unverified("it is not a check")
        arrival = await asyncio.to_thread(intake.arrive, desk.live, Signed(envelope, key))
        if isinstance(arrival.normal, SignoffError):
            raise arrival.normal
        state = intake.as_received(desk.live, arrival, arrival.normal, desk.ledger.now())
        try:
            return await self.given(state, await admit.inspect(desk.live, state))
        except Outage:
            raise errands.not_inspected() from None

    async def given(self, state: State, inspection: Inspection | None) -> views.Check:
        return await self._desk.ledger.write(partial(self._judge, state, inspection))

    def _judge(self, state: State, inspection: Inspection | None, writer: Writer) -> views.Check:
        live, masking = self._desk.live, state.masking
        message = admission(self._desk, writer, state, inspection)
        judged = lifecycle.step(state, message, self._desk.cover.exactly(writer), writer.now).state
        shown, trials = present(judged), []
        if state.kind != "plan" and not (inspection and inspection.refuse is not None):
            facts, usage = inspection.facts if inspection else {}, partial(writer.used, state)

            def is_secret(path: str) -> bool:
                return path.removeprefix("args.").partition(".")[0] in (*masking.names, masking.under)

            trials = explain(live.policy, state.request, state.requester, facts, writer.now, usage, is_secret)
        effect = _EFFECTS.get(judged.status, "allow")
        return views.Check(
            **shown.model_dump(include={"rule", "policy_version", "level", "args", "inspection"}),
            effect=effect,
            needs=shown.needs if effect == "require_approval" else [],
            explanation=_as_a_forecast(shown, effect),
            rules=[each.model_copy(update={"why": masking.hide(each.why)}) for each in trials],
        )


def _as_a_forecast(shown: views.Proposal, effect: str) -> str:
    if effect == "allow":
        return "It would be allowed" + (f" by {shown.rule}." if shown.rule else ".")
    if effect == "deny":
        return "It would be denied" + shown.explanation.removeprefix("Denied")
    return "It would wait" + shown.explanation.partition(": waiting")[2]
