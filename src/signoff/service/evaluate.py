"""Rule on a proposal: by policy, grading and the cool-down; and by the shadow policy."""

from datetime import datetime
from functools import partial

from signoff.config.live import LiveConfig
from signoff.ledger import grants, learning, shadows
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.lifecycle import messages as m
from signoff.lifecycle.admission import generated_at, request_at
from signoff.lifecycle.grants import givers
from signoff.model.directory import Directory
from signoff.model.hooks import Inspection
from signoff.model.ruling import LimitUsage, Requirement, Ruling
from signoff.model.state import Progress, RequirementState, State
from signoff.model.values import JsonObject
from signoff.policy import grading
from signoff.policy.plans import judge_plan
from signoff.policy.rules import Policy, UsageSoFar
from signoff.service.cool_down import CoolDown, cool_down_of
from signoff.service.core import Service


def steps_of(plan: State) -> list[State]:
    """A plan's steps, each as if it were proposed alone under the plan's id."""
    positions = range(len(plan.request.args["steps"]))
    own = ({"request": request_at(plan, n), "generated": generated_at(plan, n)} for n in positions)
    return [plan.model_copy(update={"inspection": None, **changes}) for changes in own]


def judge(service: Service, writer: Writer, state: State, inspection: Inspection | None) -> Ruling:
    """Rule by the present policy. A limit's lock lets only one proposal take its last share."""
    return _judge(
        service.policy_in_force(writer), service.live, writer, state, inspection, partial(writer.used, state)
    )


def _judge(
    policy: Policy,
    live: LiveConfig,
    writer: Writer,
    state: State,
    inspection: Inspection | None,
    usage: UsageSoFar,
) -> Ruling:
    if inspection and inspection.refuse is not None:
        return policy.deny(inspection.refuse)
    if inspection and state.kind == "plan":
        found = (record and Inspection.model_validate(record) for record in inspection.records)
        steps = [
            partial(_judge, policy, live, writer, *pair) for pair in zip(steps_of(state), found, strict=True)
        ]
        return judge_plan(policy, steps, usage, writer.now)
    ruling = policy.judge(
        state.request,
        state.requester,
        inspection.facts if inspection else {},
        writer.now,
        usage,
        live.directory,
    )
    return _graded(writer, live.directory, state, _by_name(live.directory, state, ruling))


def _by_name(directory: Directory, state: State, ruling: Ruling) -> Ruling:
    """Name the managers, and the people in a fact. An address that two people share names neither."""
    managed = {"requester": state.requester, "on_behalf_of": state.request.on_behalf_of}

    def name_of(named: str) -> str | None:
        owners = directory.called(named) or directory.with_address(named)
        return next(iter(owners)) if len(owners) == 1 else None

    def known(demand: Requirement) -> Requirement:
        found = (
            [directory.manager_of(managed[demand.manager_of])]
            if demand.manager_of
            else map(name_of, demand.people)
        )
        return demand.model_copy(update={"people": tuple(filter(None, found))})

    return ruling.model_copy(update={"demands": tuple(map(known, ruling.demands))})


def _graded(reader: Reader, directory: Directory, state: State, ruling: Ruling) -> Ruling:
    if ruling.grading is None:
        return ruling
    parent, before, demand = state.parent, state.ruling, ruling.grading.demand
    would_be_asked = directory.holders(demand.roles(len(demand.escalate))) if parent else frozenset()
    if parent and parent.chosen_by and reader.get(parent.id).votes[-1].principal in would_be_asked:
        return ruling  # someone whom the rule would ask has chosen it, or their delegate has
    # An approver revised it and it was approved, so doubt needn't ask again.
    if before and state.revisers and state.votes:
        return ruling
    # A proposal keeps the level that it was given, even if the thresholds have moved since.
    if before and before.grading == ruling.grading:
        return grading.at_level(ruling, None if before.over_budget else state.level)
    plan = reader.get(parent.id).ruling if parent and parent.kind == "plan" and parent.after is None else None
    if parent and plan and plan.step_levels and (plan.source or {})["steps"][parent.index] == ruling.source:
        return grading.at_level(ruling, plan.step_levels[parent.index])
    learned = learning.thresholds(reader, state, ruling.grading.thresholds)
    return grading.graded(ruling, state.request.confidence, learned)


def ruling_on(service: Service, writer: Writer, state: State, inspection: Inspection | None) -> m.Admit:
    live = service.live
    ruling, action = judge(service, writer, state, inspection), live.actions.get(state.request.action)
    if ruling.effect != "deny" and (found := _cool_down(live, writer, state)):
        ruling = service.policy_in_force(writer).deny(found.why, "cool_down", found.quotes)
    plan = writer.get(state.plan_id) if state.plan_id else None
    grant = _grant_for(service, writer, state.model_copy(update={"ruling": ruling}))
    return m.Admit(
        inspection, ruling, plan, "requester" if action and not action.execute else "signoff", grant
    )


def _grant_for(service: Service, writer: Writer, state: State) -> tuple[str, list[str]] | None:
    """A grant covers only what its requester proposes by itself."""
    terms = state.ruling and state.ruling.grant
    if (
        not (terms and state.grant_scope)
        or state.parent
        or state.revisers
        or state.origin.actor != state.requester
    ):
        return None
    for row in grants.running_for(writer, state.grant_scope):
        origin, directory = writer.get(row.proposal_id), service.availability.directory_in(writer)
        is_usable = row.used < terms.count and not origin.erased_at
        if is_usable and (names := givers(origin, state, origin.votes, directory, writer.now)):
            return origin.id, names
    return None


def _cool_down(live: LiveConfig, writer: Writer, state: State) -> CoolDown | None:
    """A plan is denied if one of its steps would be. Its steps are not looked at again when they start."""
    if state.plan_id:
        return None
    parts = [("", state)]
    if state.kind == "plan":
        parts += [(f"step {number} can't run: ", step) for number, step in enumerate(steps_of(state), 1)]
    for label, part in parts:
        if found := cool_down_of(writer, part, writer.now, live.settings.cool_down):
            return CoolDown(label + found.why, found.quotes)
    return None


def compare_with_the_shadow(
    service: Service, writer: Writer, state: State, inspection: Inspection | None
) -> None:
    """Record where the shadow policy would rule otherwise. It uses limits of its own."""
    live, shadow = service.live, service.live.shadow
    if shadow is None or state.plan_id or (inspection and inspection.refuse is not None):
        return

    def its_own(charge: LimitUsage) -> LimitUsage:
        return charge.model_copy(update={"limit": f"shadow {charge.limit}"})

    def usage(charge: LimitUsage, since: datetime, other_rules: frozenset[str]) -> float:
        return writer.used(state, its_own(charge), since, other_rules)

    would = _judge(shadow, live, writer, state, inspection, usage)
    if would.charge:
        writer.reserve(state.id, its_own(would.charge))
    ours, its = _summary(judge(service, writer, state, inspection)), _summary(would)
    differs = (ours["effect"], ours["asks"]) != (its["effect"], its["asks"])
    shadows.keep(writer, shadow.version, state.id, {"live": ours, "shadow": its} if differs else None)


def _summary(ruling: Ruling) -> JsonObject:
    asks = [f"{one.quorum} of {RequirementState(0, one, Progress())}" for one in ruling.demands]
    return {"effect": "require_approval" if asks else ruling.effect, "rule": ruling.rule, "asks": asks}
