"""The last check before an effect. It trusts neither the workflow nor the stored status.

`last_check` is the list, as in docs/reference/concepts.md. Below it come its parts in order, then how the
facts for it are gathered, and last how a proposal and its votes are traced back to signed messages.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from time import monotonic

from signoff import lifecycle
from signoff.config.live import LiveConfig
from signoff.ledger import grants, needs
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle import messages as m
from signoff.lifecycle.admission import request_at
from signoff.lifecycle.draft import Transition
from signoff.lifecycle.effect import WORKER_STALLED
from signoff.lifecycle.grants import givers
from signoff.lifecycle.messages import LastCheck, Objection, Obstacle
from signoff.lifecycle.preconditions import what_changed
from signoff.lifecycle.questions import options
from signoff.model.directory import Directory
from signoff.model.durations import parse_duration
from signoff.model.envelope import Envelope
from signoff.model.errors import SignoffError
from signoff.model.hooks import Inspection
from signoff.model.kinds import CALLS_UNDER, PROCEED
from signoff.model.passkeys import PasskeyProof
from signoff.model.ruling import Requirement, Ruling
from signoff.model.state import (
    CountedVote,
    Progress,
    Request,
    RequirementState,
    State,
    child_id,
    successor_id,
)
from signoff.model.values import Json, JsonObject, canonical
from signoff.policy import approvers, calendars, escalation
from signoff.service.admission import as_sent
from signoff.service.arguments import normalise_args
from signoff.service.core import Service
from signoff.service.evaluate import judge
from signoff.service.inspection import NoAnswer, inspect, unknown_action
from signoff.service.passkeys import proof_that_holds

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
    if state.granted_on:  # `_grant_holds` has compared the present rule with the grant's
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
        flaw = flaw_in_the_arguments(service.live, _signed_args(reader, state), state.request)
        return replace(found, flaw=flaw)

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
    return Present(
        now=writer.now,
        directory=directory,
        ruling=ruling,
        grant_holds=_grant_holds(service, writer, state.model_copy(update={"ruling": ruling}), directory),
        inspection=inspection,
        signers=(signers := _signers(service, writer, state)),
        with_passkeys=_with_passkeys(service, writer, state, ruling, signers),
        flaw=_flaw_in_the_request(service, writer, state),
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


# Tracing signatures. A plan's step, or a chosen option, has the signatures of its parent.


def _signers(service: Service, reader: Reader, state: State) -> frozenset[str]:
    """The approvers whose signatures hold."""
    voted_on = reader.get(state.plan_id) if state.covered and state.plan_id else state

    def approves(vote: CountedVote) -> bool:
        if vote.option == PROCEED:
            return _is_signed_as(service, reader, voted_on, vote, "answer", option=PROCEED)
        return _is_signed_as(service, reader, voted_on, vote, "decide", decision="approve")

    return frozenset(vote.sender.actor for vote in state.votes if approves(vote))


def _with_passkeys(
    service: Service, reader: Reader, state: State, ruling: Ruling, signers: frozenset[str]
) -> frozenset[str]:
    if not _needs_passkeys(state, ruling):
        return frozenset()
    voted_on = reader.get(state.plan_id) if state.covered and state.plan_id else state
    signed = (
        vote
        for vote in state.votes
        if _is_signed_as(service, reader, voted_on, vote, "decide", decision="approve")
    )
    return signers & {vote.sender.actor for vote in signed if _passkey_of(service, reader, voted_on, vote)}


def _passkey_of(service: Service, reader: Reader, state: State, vote: CountedVote) -> PasskeyProof | None:
    record = reader.message_record(state.id, vote.sender)
    return proof_that_holds(service.live, reader, record.envelope) if record and record.envelope else None


def _grant_holds(service: Service, writer: Writer, state: State, directory: Directory) -> bool:
    """It goes by the signed approvals, and by what the present policy makes of both proposals."""
    terms, scope = state.ruling and state.ruling.grant, state.grant_scope
    if not (state.granted_on and terms and scope):
        return False
    origin = writer.get(state.granted_on)
    as_judged_now = origin.model_copy(update={"ruling": judge(service, writer, origin, origin.inspection)})
    if origin.digest != origin.compute_digest() or as_judged_now.grant_scope != scope:
        return False

    def as_signed(vote: CountedVote) -> Iterator[CountedVote]:
        record = writer.message_record(origin.id, vote.sender)
        envelope, is_signed = (
            record and record.envelope,
            _is_signed_as(service, writer, origin, vote, "decide", decision="approve"),
        )
        if is_signed and envelope and (length := envelope.body.get("grant_for")):
            at = min(vote.at, datetime.fromisoformat(envelope.issued_at))
            if state.ruling and state.ruling.passkey:
                if (proof := _passkey_of(service, writer, origin, vote)) is None:
                    return
                at = min(at, datetime.fromisoformat(proof.assertion.at))
            yield vote.model_copy(update={"at": at, "grant_for": min(parse_duration(length), terms.at_most)})

    votes = [signed for vote in origin.votes for signed in as_signed(vote)]
    is_running = any(row.proposal_id == origin.id for row in grants.running_for(writer, scope))
    return is_running and bool(givers(origin, state, votes, directory, writer.now))


def _flaw_in_the_request(service: Service, reader: Reader, state: State) -> str | None:
    if state.requester not in service.live.directory:
        return "its requester is no longer in the directory"
    if service.live.latest_settings.scim:  # they may be back under a new name, which would not be barred
        for name in filter(None, (state.request.on_behalf_of, *state.editors)):
            if name not in service.live.directory:
                return f"{name}, who may not approve it, is no longer in the directory"
    if state.parent:
        parent = reader.get(state.parent.id)
        return _flaw_in_the_request(service, reader, parent) or _flaw_as_a_child(
            service, reader, parent, state, state.parent.index
        )
    origin = reader.origin(state)
    if origin is None or not _verifies(service, origin, state.supersedes or state.id):
        return "the signature on its request no longer holds"
    if state.supersedes:
        fits = origin.kind == "revise" and state.id == successor_id(state.supersedes)
        is_named = origin.actor in (state.requester, *state.revisers)
        fits = fits and (is_named or _is_unchanged(reader.get(state.supersedes), state, origin))
    else:
        fits = origin.kind == "propose" and origin.actor == state.requester
        sent, normalised = as_sent(origin), {"args", "alternatives", "on_behalf_of"}
        fits = fits and sent.model_dump(exclude=normalised) == state.request.model_dump(exclude=normalised)
        fits = fits and _is_a_name_of(sent.on_behalf_of, state.request.on_behalf_of, service.live.directory)
    return None if fits else "it is not the request that was signed"


def _is_a_name_of(sent: str | None, name: str | None, directory: Directory) -> bool:
    user_names = getattr(directory.people.get(name or ""), "user_names", ())
    return sent == name or (sent is not None and sent.casefold() in map(str.casefold, user_names))


def _is_unchanged(old: State, new: State, revision: Envelope) -> bool:
    """Whoever proposes the same arguments again is no editor."""
    return revision.digest == old.compute_digest() and canonical(old.request.args) == canonical(
        new.request.args
    )


def flaw_in_the_arguments(live: LiveConfig, sent: JsonObject, request: Request) -> str | None:
    try:
        normal = normalise_args(live, request.action, sent)
        again = normalise_args(live, request.action, request.args)
    except SignoffError as error:
        return f"it is no longer valid: {error.detail}"
    if not _agree(sent, normal, request.args):
        return "its arguments are not those that were signed"
    if canonical(again) != canonical(request.args):
        return "its action's schema has changed, and would add to or alter the arguments that were shown"
    return None


def _flaw_as_a_child(service: Service, reader: Reader, parent: State, state: State, index: int) -> str | None:
    is_its_own = state.id in (child_id(parent.id, number) for number in range(len(parent.children)))
    inherited = (state.requester, state.request, state.editors) == (
        parent.requester,
        request_at(parent, index),
        parent.editors,
    )
    if not (is_its_own and inherited and parent.digest == parent.compute_digest()):
        return f"it is not what its {parent.kind} asked for"
    if parent.kind == "plan":
        if done := reader.earlier_success(parent, state):
            return f"the step's earlier try, {done.id}, took effect after all"
        return None if parent.steps[index].proposal_id == state.id else "it is not its plan's present step"
    option = options(parent)[index]["id"]
    chosen = any(
        _is_signed_as(service, reader, parent, vote, "answer", option=option) for vote in parent.votes
    )
    return None if chosen else "the signature on the answer that chose it no longer holds"


def _signed_args(reader: Reader, state: State) -> JsonObject:
    if state.parent:
        parent = reader.get(state.parent.id)
        calls = _signed_calls(reader, parent)
        call = calls[state.parent.index] if state.parent.index < len(calls) else None
        named = isinstance(call, dict) and call.get("action", call.get("tool")) == state.request.action
        return dict(call["args"]) if call and named else {}
    origin = reader.origin(state)
    return state.masking.unmasked(origin.body.get("args", {}) if origin else {}, state.request.args)


def _signed_calls(reader: Reader, parent: State) -> list[Json]:
    """In the order of `options`, or of the steps."""
    if parent.kind != "action":
        return list(_signed_args(reader, parent).get(CALLS_UNDER[parent.request.action], []))
    while parent.supersedes:  # a revision inherits them
        parent = reader.get(parent.supersedes)
    origin = reader.origin(parent)
    alternatives = as_sent(origin).alternatives if origin else ()
    return [None, *({"action": parent.request.action, "args": {}} | each for each in alternatives)]


def _verifies(service: Service, envelope: Envelope, proposal_id: str) -> bool:
    try:
        envelope.verify(service.live.directory, service.deployment, proposal_id, recorded=True)
    except SignoffError:
        return False
    return True


def _is_signed_as(
    service: Service, reader: Reader, state: State, vote: CountedVote, kind: str, **body: str
) -> bool:
    record = reader.message_record(state.id, vote.sender)
    if record is None or (envelope := record.envelope) is None:
        return False
    fits = (envelope.kind, envelope.actor, envelope.digest) == (kind, vote.sender.actor, state.digest)
    return fits and body.items() <= envelope.body.items() and _verifies(service, envelope, state.id)


def _agree(sent: Json, one: Json, other: Json) -> bool:
    """Equal in all that was sent. The rest are defaults, which may be made anew each time."""
    if all(isinstance(value, dict) for value in (sent, one, other)):
        return all(_agree(item, one.get(name), other.get(name)) for name, item in sent.items())
    if all(isinstance(value, list) for value in (sent, one, other)) and len(sent) == len(one) == len(other):
        return all(map(_agree, sent, one, other))
    return canonical(one) == canonical(other)
