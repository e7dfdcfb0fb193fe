"""Read an envelope as a message for the lifecycle. Every door's messages come through here."""

from datetime import UTC, datetime

from signoff import lifecycle
from signoff.config.live import Live
from signoff.desk.intake import generated_in, masking_for, normalise_args
from signoff.ledger.reader import Reader
from signoff.lifecycle import messages as m
from signoff.lifecycle.revisions import check_reviser
from signoff.model import bodies
from signoff.model.envelope import Envelope
from signoff.model.errors import invalid
from signoff.model.state import State
from signoff.model.values import canonical, check_size, fingerprint, tame_result

NEEDS_HOOKS = ("revise", "claim")


def message_in(live: Live, state: State, envelope: Envelope) -> m.Message:
    sender, content = envelope.sender, envelope.content
    check_size(content)
    match envelope.kind:
        case "decide":
            decision = bodies.DecisionBody.read({**content, "digest": envelope.digest})
            return m.Decide(sender, decision.decision, decision.digest, decision.comment)
        case "withdraw":
            return m.Withdraw(sender, bodies.WithdrawalBody.read(content).comment)
        case "settle":
            settlement = bodies.SettlementBody.read(content)
            return m.Settle(sender, settlement.applied, settlement.comment)
        case "report":
            report = bodies.ReportBody.read(content)
            return m.Report(sender, fingerprint(report.permit), report.outcome, tame_result(report.result))
        case "revise":
            return _revision(live, state, envelope)
        case "claim":
            claim = bodies.ClaimBody.read(content)
            action = live.action(state.request.action)
            report_within = None if action.execute else action.options.report_within
            return m.Claim(
                sender, claim.permit_hash, datetime.fromisoformat(claim.valid_until), report_within
            )
        case "propose":
            raise invalid({"kind": "a proposal is not a message about one"})


def _revision(live: Live, state: State, envelope: Envelope) -> m.Revise:
    body = bodies.RevisionBody.read({**envelope.content, "digest": envelope.digest})
    # Before validation, which can be costly. The clock may have called a backup by now.
    now = lifecycle.step(state, m.Tick(), live.directory, datetime.now(UTC)).state
    check_reviser(now, live.directory, envelope.actor)
    action, sent = state.request.action, state.masking.unmasked(body.args, state.request.args)
    args = normalise_args(live, action, sent)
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
    if origin is None or (origin.actor, origin.digest) != (envelope.actor, envelope.digest):
        return False
    pairs = ((message.args, successor.request.args), (envelope.body["args"], origin.body["args"]))
    return any(canonical(one) == canonical(other) for one, other in pairs)
