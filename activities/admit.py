"""Inspect a new proposal and have policy rule on it."""

import traceback
from functools import partial

import structlog

from signoff.actions.definition import Outage
from signoff.activities.cooling import cooling
from signoff.config.live import Live
from signoff.desk import Desk
from signoff.ledger import learning
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.lifecycle import messages as m
from signoff.lifecycle.admission import generated_at, request_at
from signoff.model.directory import Directory
from signoff.model.hooks import Inspection
from signoff.model.ruling import Ruling
from signoff.model.state import State
from signoff.model.values import MAX_BYTES, canonical
from signoff.policy import grading
from signoff.policy.plans import judge_plan
from signoff.policy.rules import Usage

log = structlog.get_logger()

INSPECT_IS_DOWN = "its system can't be inspected"


async def inspect(live: Live, state: State) -> Inspection | None:
    if state.kind == "plan":
        return _of_plan([await inspect(live, step) for step in _steps(state)])
    action = live.actions.get(state.request.action)
    try:
        return await action.inspection(state.call()) if action else None
    except Outage as outage:
        log_outage(state, "inspect", outage)
        raise


def _steps(plan: State) -> list[State]:
    """Each as if it were proposed alone, under the plan's id."""
    positions = range(len(plan.request.args["steps"]))
    own = ({"request": request_at(plan, n), "generated": generated_at(plan, n)} for n in positions)
    return [plan.model_copy(update={"inspection": None, **changes}) for changes in own]


def _of_plan(found: list[Inspection | None]) -> Inspection:
    """The steps' inspections are its records, so that the digest covers them."""
    records = [one and one.model_dump(mode="json") for one in found]
    if len(canonical(records)) > MAX_BYTES:
        return Inspection(refuse=f"its inspections are larger than {MAX_BYTES // 1024} KiB, too much to show")
    undoable = {one.reversible if one else None for one in found}
    reversible = False if False in undoable else None if None in undoable else True
    return Inspection(records=records, reversible=reversible)


def log_outage(state: State, hook: str, outage: Outage) -> None:
    trace = "".join(traceback.format_exception(outage.__cause__)) if outage.__cause__ else None
    log_failure(state, hook, str(outage), trace)


def log_failure(state: State, hook: str, cause: str, trace: str | None, **more: object) -> None:
    said = state.masking.hide({"cause": cause} | ({"exception": trace} if trace else {}))
    log.warning("hook.failed", hook=hook, **said, **more)


def judge(live: Live, writer: Writer, state: State, inspection: Inspection | None) -> Ruling:
    """Under the writer's lock, so that two proposals can't both take a limit's last share."""
    return _judge(live, writer, state, inspection, partial(writer.used, state))


def _judge(live: Live, writer: Writer, state: State, inspection: Inspection | None, usage: Usage) -> Ruling:
    policy = live.policy
    if inspection and inspection.refuse is not None:
        return policy.deny(inspection.refuse)
    if inspection and state.kind == "plan":
        found = (record and Inspection.model_validate(record) for record in inspection.records)
        steps = [partial(_judge, live, writer, *pair) for pair in zip(_steps(state), found, strict=True)]
        return judge_plan(policy, steps, usage, writer.now)
    ruling = policy.judge(
        state.request, state.requester, inspection.facts if inspection else {}, writer.now, usage
    )
    return _graded(writer, state, _by_name(live.directory, ruling))


def _by_name(directory: Directory, ruling: Ruling) -> Ruling:
    """A fact may name people by their address. One that two people share names neither."""

    def name_of(named: str) -> str:
        owners = [
            name for name, one in directory.people.items() if (one.email or "").casefold() == named.casefold()
        ]
        return owners[0] if named and named not in directory.people and len(owners) == 1 else named

    if not any(demand.people for demand in ruling.demands):
        return ruling
    known = (
        [name for name in map(name_of, demand.people) if name in directory.people]
        for demand in ruling.demands
    )
    named = (
        one.model_copy(update={"people": tuple(people)})
        for one, people in zip(ruling.demands, known, strict=True)
    )
    return ruling.model_copy(update={"demands": tuple(named)})


def _graded(reader: Reader, state: State, ruling: Ruling) -> Ruling:
    if ruling.grading is None or (state.parent and state.parent.kind != "plan"):  # a person chose it
        return ruling
    if (
        state.ruling and state.ruling.grading == ruling.grading
    ):  # the last check; what is learned since can wait
        return grading.at_level(ruling, None if state.ruling.over_budget else state.level)
    learned = learning.thresholds(reader, state, ruling.grading.thresholds)
    return grading.graded(ruling, state.request.confidence, learned)


def admission(live: Live, writer: Writer, state: State, inspection: Inspection | None) -> m.Admit:
    ruling, action = judge(live, writer, state, inspection), live.actions.get(state.request.action)
    if ruling.effect != "deny" and (why := _cooling(live, writer, state)):
        ruling = live.policy.deny(why)
    plan = writer.get(state.plan_id) if state.plan_id else None
    return m.Admit(inspection, ruling, plan, "requester" if action and not action.execute else "signoff")


def _cooling(live: Live, writer: Writer, state: State) -> str | None:
    """A plan is no way round it. A plan's own steps were looked at when the plan was."""
    if state.plan_id:
        return None
    parts = [("", state)]
    if state.kind == "plan":
        parts += [(f"step {number} can't run: ", step) for number, step in enumerate(_steps(state), 1)]
    found = ((label, cooling(writer, part, writer.now, live.settings.cool_down)) for label, part in parts)
    return next((label + why for label, why in found if why), None)


async def admit(desk: Desk, state: State) -> State:
    try:
        inspection = await inspect(desk.live, state)
    except Outage as outage:
        return (await desk.commit(state.id, m.Hold(INSPECT_IS_DOWN, str(outage)))).state

    def rule(writer: Writer) -> State:
        current = writer.get(state.id)
        return desk.apply(writer, current, admission(desk.live, writer, current, inspection)).state

    return await desk.ledger.write(rule)
