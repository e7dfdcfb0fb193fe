"""The last check before an effect. It trusts neither the workflow nor the stored status.

`last_check` is the list, as in docs/reference/concepts.md. Below it come its parts in order, and then how
the facts for it are gathered. `signatures.py` traces a proposal and its votes back to signed messages.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from time import monotonic

from signoff import lifecycle
from signoff.ledger import needs
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import Transition
from signoff.lifecycle.effect import WORKER_STALLED
from signoff.lifecycle.messages import LastCheck, Objection, Obstacle
from signoff.lifecycle.preconditions import what_changed
from signoff.model.directory import Directory
from signoff.model.hooks import Inspection
from signoff.model.ruling import Requirement, Ruling
from signoff.model.state import (
    Progress,
    RequirementState,
    State,
)
from signoff.policy import approvers, calendars, escalation
from signoff.service import signatures
from signoff.service.core import Service
from signoff.service.evaluate import judge
from signoff.service.inspection import NoAnswer, inspect, unknown_action

_FRESH_SECONDS = 10  # from the answer of `inspect` to the claim
_BEHIND_OTHERS = Obstacle("resource_busy", "it waits its turn behind others on the same resource")
_OVERTAKEN = Obstacle("resource_busy", "another proposal used the same resource during its last check")


@dataclass(frozen=True)
class Present:
    """How things stand at the moment of the check."""

    now: datetime
    directory: Directory
    ruling: Ruling  # of the present policy
    inspection: Inspection | None
    signers: frozenset[str]  # the approvers whose signatures still hold
    with_passkeys: frozenset[str] = frozenset()  # those of them whose own device has signed
    flaw: str | None = None  # why the request itself no longer stands
    grant_holds: bool = False  # if a grant covers it
    pause: Obstacle | None = None
    not_inspected: Obstacle | None = None  # why `inspection` is missing, or can't be relied on


def last_check(state: State, present: Present) -> LastCheck:
    digest = _digest(state)
    request = _request(present)
    state = _deadline(state, present)
    authority = _authority(state, present)
    policy = _policy(state, present) or _passkeys(state, present)
    pause = present.pause
    preconditions = _preconditions(state, present)
    # A changed target is named first, since it is often why the policy now objects too.
    objection = digest or request or preconditions or authority or policy
    return LastCheck(present.ruling.policy_version, pause or present.not_inspected, objection)


def _digest(state: State) -> Objection | None:
    """What would run is what was shown."""
    if state.ruling is None or state.digest != state.compute_digest():
        return Objection("digest", "its stored content no longer matches its digest")
    return None


def _request(present: Present) -> Objection | None:
    """It is what its requester signed, it is still valid, and it repeats no effect."""
    return Objection("request", present.flaw) if present.flaw else None


def _deadline(state: State, present: Present) -> State:
    """The lifecycle applies the clock before every message, so a late claim finds the proposal expired."""
    return lifecycle.step(state, m.Tick(), present.directory, present.now).state


def _authority(state: State, present: Present) -> Objection | None:
    """Each approver still has the role or the delegation, and the key, that they approved with."""
    if state.granted_on:
        return (
            None if present.grant_holds else Objection("grant", "the grant that covered it no longer holds")
        )
    counted = approvers.counted(state, present.directory, present.signers)
    if approvers.unmet(state, state.asks, counted, present.directory):
        return Objection(
            "authority", "an approver has lost the authority, or the key, that they approved with"
        )
    return None


def _policy(state: State, present: Present) -> Objection | None:
    """The present policy may ask for more than the first ruling did. It can't ask for less."""
    original, ruling, directory = state.ruling or present.ruling, present.ruling, present.directory
    rule = ruling.rule or "policy"
    if ruling.effect == "deny":
        return Objection(
            "policy", f"{rule} now denies it" + (f": {ruling.message}" if ruling.message else "")
        )
    if ruling.effect == original.effect and present.now >= calendars.deadline(ruling, state.received_at):
        return Objection("policy", f"{rule} now gives it an earlier deadline, which has passed")
    if state.granted_on:  # `signatures.grant_holds` has compared the present rule with the grant's
        return None
    asks = [_as_if_from_the_start(state, present, *each) for each in enumerate(ruling.demands)]
    may_adjust = original.adjustable.items() <= ruling.adjustable.items()
    signers = present.signers if may_adjust else present.signers - set(state.adjusters)
    for ask in approvers.unmet(state, asks, approvers.counted(state, directory, signers), directory):
        return Objection("policy", f"{rule} now needs approval by {ask.demand.quorum} of {ask}")
    return None


def _needs_passkeys(state: State, present_ruling: Ruling) -> bool:
    return bool(present_ruling.passkey or (state.ruling and state.ruling.passkey))


def _passkeys(state: State, present: Present) -> Objection | None:
    """If the first rule or the present one wants passkeys, the approvals that have one must be enough."""
    if state.granted_on or not _needs_passkeys(state, present.ruling):
        return None
    strict = replace(present, signers=present.with_passkeys)
    if _authority(state, strict) or _policy(state, strict):
        return Objection("passkey", "its rule needs passkeys, and an approval has none that still counts")
    return None


def _as_if_from_the_start(
    state: State, present: Present, index: int, demand: Requirement
) -> RequirementState:
    """A requirement of the present policy, with the backups that it would have called by now."""
    progress = Progress(opened_at=state.received_at)
    for old in state.open_asks:  # backups who were called early stay called
        called = old.progress.escalations
        is_the_same = (demand.people, demand.roles(called)) == (old.demand.people, old.roles)
        if is_the_same and called >= progress.escalations:
            progress = Progress(opened_at=old.progress.opened_at, escalations=called)
    ask = RequirementState(index, demand, progress)
    directory = present.directory.at_a_moment(away=present.directory.away)
    while escalation.cause_of_next(state, ask, directory, present.now):
        ask = escalation.widened(ask)
    return ask


def _pause(reader: Reader, state: State) -> Obstacle | None:
    """No operator has paused its action or its requester."""
    for pause in reader.pauses():
        if pause.action in (None, state.request.action) and pause.requester in (None, state.requester):
            reason = f' ("{pause.reason}")' if pause.reason else ""
            return Obstacle("paused", f"{pause.by} has paused it{reason}")
    return None


def _preconditions(state: State, present: Present) -> Objection | None:
    """Its target is as the approvers saw it."""
    return what_changed(state.inspection or Inspection(), present.inspection or Inspection())


# Gathering the facts. `inspect` must see the target while no other effect touches it. A lock would be held
# across a network call, so we note the resource's change count first, and claim only if it is still the same.


@dataclass(frozen=True)
class Prepared:
    """The slow part of the check, which is done before the claim's transaction."""

    resource_changes: int | None = None
    inspection: Inspection | None = None
    inspected_at: float = 0  # by the monotonic clock
    flaw: str | None = None
    obstacle: Obstacle | None = None


def in_the_ledger(reader: Reader, state: State, *, is_behind_others: bool = False) -> Prepared:
    resource = reader.resource(state)
    waits = f"it waits for the outcome of {resource.holder}, on the same resource"
    busy = (
        _BEHIND_OTHERS if is_behind_others else Obstacle("resource_busy", waits) if resource.holder else None
    )
    if obstacle := _pause(reader, state) or busy:
        return Prepared(obstacle=obstacle)
    return Prepared(resource.changes)


async def prepare(service: Service, state: State) -> Prepared:
    def read(reader: Reader) -> Prepared:
        is_behind_others = reader.is_behind_others(state, service.ledger.now())
        if (found := in_the_ledger(reader, state, is_behind_others=is_behind_others)).obstacle:
            return found
        sent = signatures.signed_args(reader, state)
        return replace(found, flaw=signatures.flaw_in_the_arguments(service.live, sent, state.request))

    if obstacle := unknown_action(service.live, state):
        return Prepared(obstacle=obstacle)
    found = await service.ledger.read(read, needs.to_take_a_turn(state))
    if found.obstacle or found.flaw:
        return found
    try:
        return replace(found, inspection=await inspect(service, state), inspected_at=monotonic())
    except NoAnswer as failure:
        return Prepared(obstacle=failure.obstacle)


def check_and_claim(
    service: Service,
    writer: Writer,
    state: State,
    prepared: Prepared,
    message: Callable[[LastCheck], m.Message],
    signed: Signed | None = None,
) -> Transition:
    """Make the check and the claim in one transaction. `message` is Signoff's claim, or the requester's."""
    state = service.mark_unknown_if_lost(writer, state)
    present = _present(service, writer, state, prepared.inspection)
    present = replace(
        present,
        not_inspected=_why_not_inspected(writer, state, prepared),
        flaw=present.flaw or prepared.flaw or _repeats_a_success(writer, state),
    )
    step = service.apply(writer, state, message(last_check(state, present)), signed, present.directory)
    # The policy may have gained a limit since, or one that was full when a plan's step began may have room.
    is_unasked = not state.votes or (state.ruling is not None and state.ruling.effect == "allow")
    if step.attempt and is_unasked and present.ruling.charge:
        writer.reserve(state.id, present.ruling.charge)
    return step


async def prepare_a_retry(service: Service, state: State) -> Prepared | None:
    """Stored facts are not signed, and they may be all that keeps it from a rule that needs passkeys."""
    if not _has_a_passkey_rule(service, state):
        return None
    try:
        return Prepared(inspection=await inspect(service, state))
    except NoAnswer as failure:
        return Prepared(obstacle=failure.obstacle)


def _has_a_passkey_rule(service: Service, state: State) -> bool:
    """Whether its action has one that it was not judged by."""
    rules = service.live.policy.rules.get(state.request.action, ())
    return any(rule.ruling.passkey for rule in rules) and not (state.ruling and state.ruling.passkey)


def before_a_retry(service: Service, writer: Writer, state: State, fresh: Prepared | None) -> LastCheck:
    """With the inspection that was shown, since our own first attempt may have changed the target."""
    present = _present(service, writer, state, state.inspection)
    if fresh is None and _has_a_passkey_rule(service, state):  # the policy has just changed
        fresh = Prepared(obstacle=WORKER_STALLED)
    check = last_check(state, replace(present, not_inspected=fresh.obstacle if fresh else None))
    if fresh is None or check.obstacle or check.objection:
        return check
    present = _present(service, writer, state, fresh.inspection)
    return replace(check, objection=_policy(state, present) or _passkeys(state, present))


def _present(service: Service, writer: Writer, state: State, inspection: Inspection | None) -> Present:
    service.live.require_current()  # a process that can't tell what is present runs nothing
    directory, ruling = service.availability.directory_in(writer), judge(service, writer, state, inspection)
    as_judged_now = state.model_copy(update={"ruling": ruling})
    needs_passkeys = _needs_passkeys(state, ruling)
    return Present(
        now=writer.now,
        directory=directory,
        ruling=ruling,
        grant_holds=signatures.grant_holds(service, writer, as_judged_now, directory),
        inspection=inspection,
        signers=signatures.signers(service, writer, state),
        with_passkeys=signatures.with_passkeys(service, writer, state) if needs_passkeys else frozenset(),
        flaw=signatures.flaw_in_the_request(service, writer, state),
        pause=_pause(writer, state),
    )


def _why_not_inspected(reader: Reader, state: State, prepared: Prepared) -> Obstacle | None:
    if prepared.obstacle:
        return prepared.obstacle
    if reader.resource(state).changes != prepared.resource_changes:
        return _OVERTAKEN
    is_old = prepared.inspection and monotonic() - prepared.inspected_at > _FRESH_SECONDS
    return WORKER_STALLED if is_old else None


def _repeats_a_success(reader: Reader, state: State) -> str | None:
    twin = reader.identical_late_success(state)
    return twin and f"it repeats {twin}, whose outcome was still open when it was sent, and which took effect"
