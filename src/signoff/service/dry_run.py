"""What would become of a proposal. It inspects and judges, and stores nothing."""

import asyncio
from functools import partial

from signoff import lifecycle
from signoff.actions.definition import Outage
from signoff.config.live import OutOfDate
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle.admission import grounds_for_denial
from signoff.lifecycle.draft import sentence
from signoff.lifecycle.routing import what_is_awaited
from signoff.model import views
from signoff.model.directory import Directory
from signoff.model.envelope import CHECK, Envelope, unverified
from signoff.model.errors import SignoffError
from signoff.model.hooks import Inspection
from signoff.model.state import State, Status
from signoff.policy.explaining import explain
from signoff.service import admission
from signoff.service.core import Service
from signoff.service.evaluate import ruling_on
from signoff.service.inspection import inspect, not_inspected
from signoff.service.presenting import present

_EFFECTS = {Status.DENIED: "deny", Status.PENDING: "require_approval"}


async def of_message(service: Service, message: bytes) -> views.Check:
    envelope = Envelope.read(message)
    key = envelope.verify(service.live.directory, service.deployment, CHECK)
    if envelope.kind != "check":
        raise unverified("it is not a check")
    state = await asyncio.to_thread(
        admission.unrecorded, service.live, Signed(envelope, key), service.ledger.now()
    )
    try:
        return await of_state(service, state, await inspect(service, state))
    except Outage:
        raise not_inspected() from None
    except OutOfDate as error:
        raise SignoffError("unavailable", str(error)) from None


async def of_state(service: Service, state: State, inspection: Inspection | None) -> views.Check:
    return await service.ledger.write(partial(_judge, service, state, inspection))


def _judge(service: Service, state: State, inspection: Inspection | None, writer: Writer) -> views.Check:
    masking, directory = state.masking, service.availability.directory_in(writer)
    judged = lifecycle.step(state, ruling_on(service, writer, state, inspection), directory, writer.now).state
    shown, trials = present(judged), []
    if state.kind != "plan" and not (inspection and inspection.refuse is not None):
        facts, usage = inspection.facts if inspection else {}, partial(writer.used, state)

        def is_secret(path: str) -> bool:
            return path.removeprefix("args.").partition(".")[0] in (*masking.names, masking.under)

        trials = explain(
            service.live.policy,
            state.request,
            state.requester,
            facts,
            writer.now,
            usage,
            is_secret,
            service.live.directory,
        )
    effect = _EFFECTS.get(judged.status, "allow")
    return views.Check(
        **shown.model_dump(include={"rule", "policy_version", "level", "args", "inspection"}),
        effect=effect,
        needs=shown.needs if effect == "require_approval" else [],
        explanation=_forecast(judged, directory),
        rules=[each.model_copy(update={"why": masking.hide(each.why)}) for each in trials],
    )


def _forecast(judged: State, directory: Directory) -> str:
    ruling, hide = judged.ruling, judged.masking.hide
    if ruling and judged.status is Status.DENIED:
        return sentence(f"It would be denied{hide(grounds_for_denial(judged, ruling, directory))}")
    if judged.status is Status.PENDING:
        return f"It would wait for {hide(what_is_awaited(judged))}."
    return "It would be allowed" + (f" by {ruling.rule}." if ruling and ruling.rule else ".")
