"""Read an envelope as a message for the lifecycle. Every door's messages come through here."""

from datetime import datetime

from signoff import lifecycle
from signoff.config.live import LiveConfig
from signoff.ledger.reader import Reader
from signoff.lifecycle import messages as m
from signoff.lifecycle.revisions import check_reviser
from signoff.model import bodies
from signoff.model.durations import parse_duration
from signoff.model.envelope import Envelope
from signoff.model.errors import invalid
from signoff.model.state import State
from signoff.model.values import canonical, check_size, coerce_result, fingerprint
from signoff.service.arguments import generated_in, masking_for, normalise_args
from signoff.service.core import Service
from signoff.service.passkeys import proof_in

NEEDS_HOOKS = ("revise", "claim")
VOTING = ("decide", "answer", "retract")
RETRACTIONS = "retractions"  # a field of their bodies; see `messages.Voting`


def message_in(service: Service, state: State, envelope: Envelope, now: datetime) -> m.Message:
    live, sender, content = service.live, envelope.sender, envelope.content
    check_size(content)
    seen = content.pop(RETRACTIONS, None) if envelope.kind in VOTING else None
    if not isinstance(seen, int | None):
        raise invalid({RETRACTIONS: "must be a whole number"})
    match envelope.kind:
        case "decide":
            decision = bodies.InboxDecisionBody.read({**content, "digest": envelope.digest})
            if decision.grant_for and decision.decision != "approve":
                raise invalid({"grant_for": "goes only with an approval"})
            length = parse_duration(decision.grant_for) if decision.grant_for else None
            proof = decision.passkey if proof_in(live, envelope) else None
            return m.Decide(
                sender, decision.decision, decision.digest, decision.comment, length, proof, retractions=seen
            )
        case "answer":
            answer = bodies.AnswerBody.read({**content, "digest": envelope.digest})
            return m.Answer(sender, answer.digest, answer.option, answer.text, retractions=seen)
        case "withdraw":
            return m.Withdraw(sender, bodies.WithdrawalBody.read(content).comment)
        case "retract":
            return m.Retract(sender, bodies.WithdrawalBody.read(content).comment, retractions=seen)
        case "comment":
            comment = bodies.CommentBody.read(content)
            return m.GiveComment(sender, comment.text, comment.needs_reply)
        case "feedback":
            feedback = bodies.FeedbackBody.read(content)
            return m.GiveFeedback(sender, feedback.right, feedback.comment)
        case "settle":
            settlement = bodies.SettlementBody.read(content)
            return m.Settle(sender, settlement.applied, settlement.comment)
        case "report":
            report = bodies.ReportBody.read(content)
            result = coerce_result(report.result)
            outcome = live.outcome(state.request.action, report.outcome, result)
            by_test = outcome != report.outcome
            outcome = "unknown" if outcome == "errored" and _must_find_out(live, state) else outcome
            return m.Report(sender, fingerprint(report.permit), outcome, result, by_test)
        case "revise":
            return _revision(service, state, envelope, now)
        case "claim":
            return permit_request(live, state, envelope)
        case "propose" | "absence" | "check":
            raise invalid({"kind": f"{envelope.kind} is not a message about a proposal"})


def permit_request(live: LiveConfig, state: State, envelope: Envelope) -> m.RequestPermit:
    claim = bodies.ClaimBody.read(envelope.content)
    action = live.action(state.request.action) if state.kind == "action" else None
    report_within = action.options.report_within if action and not action.execute else None
    valid_until = datetime.fromisoformat(claim.valid_until)
    return m.RequestPermit(envelope.sender, claim.permit_hash, valid_until, report_within)


def _revision(service: Service, state: State, envelope: Envelope, now: datetime) -> m.Revise:
    body = bodies.RevisionBody.read({**envelope.content, "digest": envelope.digest})
    live, directory = service.live, service.directory
    # Before validation, which can be costly. The clock may have called a backup by now.
    check_reviser(lifecycle.step(state, m.Tick(), directory, now).state, directory, envelope.actor)
    action, sent = state.request.action, state.masking.unmasked(body.args, state.request.args)
    args = normalise_args(live, action, sent)
    if state.kind == "plan" and live.inspecting_queues(args) - {live.queue_for(state)}:
        raise invalid({"args.steps": "they are inspected on another task queue now; propose a new plan"})
    return m.Revise(
        envelope.sender,
        body.digest,
        args,
        live.settings.max_revisions,
        body.comment,
        generated_in(live, action, sent, args),
        masking_for(live, action, state.masking, sent, args),
    )


def repeats_revision(reader: Reader, state: State, message: m.Message, envelope: Envelope) -> bool:
    if not isinstance(message, m.Revise) or state.superseded_by is None:
        return False
    successor = reader.get(state.superseded_by)
    origin = reader.origin(successor)
    if (
        origin is None
        or origin.kind != "revise"
        or (origin.actor, origin.digest) != (envelope.actor, envelope.digest)
    ):
        return False
    pairs = ((message.args, successor.request.args), (envelope.body["args"], origin.body["args"]))
    return any(canonical(one) == canonical(other) for one, other in pairs)


def _must_find_out(live: LiveConfig, state: State) -> bool:
    """Whether an error can't be left at that: a `lookup` can tell what it did, or a plan depends on it."""
    action, is_a_step = live.actions.get(state.request.action), state.plan_id is not None
    return is_a_step or bool(action and (action.lookup or action.options.errors_are_unknown))
