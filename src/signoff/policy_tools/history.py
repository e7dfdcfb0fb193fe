"""Read the ledger's proposals as calls to replay, oldest first."""

from collections.abc import Iterator
from contextlib import closing

from signoff.ledger import scans
from signoff.ledger.reader import Reader
from signoff.ledger.store import Ledger
from signoff.lifecycle.admission import request_at
from signoff.model.hooks import Inspection
from signoff.model.ruling import Ruling
from signoff.model.state import State, Status
from signoff.policy_tools.replay import Decision, Judgement, PastCall, PastStep
from signoff.policy_tools.tally import Remarks

_PAGE = 200
_CLEARED = (
    Status.ERRORED,
    Status.APPROVED,
    Status.RUNNING,
    Status.PARTIAL,
    Status.SUCCEEDED,
    Status.FAILED,
    Status.STALE,
)


def read_ledger(url: str, remarks: Remarks) -> Iterator[PastCall]:
    after = -1
    with closing(Ledger(url)) as ledger:
        with ledger.reading() as reader:
            last = reader.last_seq()
        while True:
            # Each page has its own transaction, so that a long replay doesn't hold up a live ledger.
            with ledger.reading() as reader:
                reader.begin_snapshot()
                states = scans.states_in_order(reader, after, last, _PAGE)
                page = [_past_call(reader, state, remarks) for state in states.values()]
            if not states:
                return
            yield from filter(None, page)
            after = max(states)


def _past_call(reader: Reader, state: State, remarks: Remarks) -> PastCall | None:
    ruling = state.ruling
    if state.erased_at:
        remarks.leave_out("erased proposals", state.id)
        return None
    if state.kind in ("question", "notice") or state.plan_id or ruling is None:
        why = "steps, which count with their plan" if state.plan_id else "proposals that policy never judged"
        remarks.leave_out(why if state.kind in ("action", "plan") else "questions and notices", state.id)
        return None
    steps, by_approver = _steps(state), state.supersedes and state.origin.actor != state.requester
    had_effect = state.may_have_effect or state.status is Status.PARTIAL
    return PastCall(
        where=state.id,
        action=state.request.action,
        steps=steps,
        requester=state.requester,
        at=state.received_at,
        decided=_decision(reader, state),
        is_plan=state.kind == "plan",
        recorded=_recorded(state, ruling),
        barred=tuple(filter(None, (state.request.on_behalf_of, *state.editors))),
        was_chosen=bool(state.parent),
        always_asks=ruling.demands if by_approver else (),
        in_cool_down=ruling.denied_for == "cool_down",
        ended_without_effect_at=None if had_effect else state.ended_at,
        failed=state.status in (Status.FAILED, Status.STALE),
        masking=state.masking,
    )


def _steps(state: State) -> tuple[PastStep, ...]:
    found = state.inspection
    pairs = [(state.request, found)]
    if state.kind == "plan":
        records = (found and found.records) or [found and found.model_dump()] * len(
            state.request.args["steps"]
        )
        pairs = [(request_at(state, n), one and Inspection(**one)) for n, one in enumerate(records)]
    # With no inspection, the action had no `inspect` then, and policy saw no facts.
    return tuple(
        PastStep(request, one.facts, one.refuse) if one else PastStep(request, {}) for request, one in pairs
    )


def _recorded(state: State, ruling: Ruling) -> Judgement:
    never_met = state.status is Status.DENIED and ruling.demands and not (state.told or state.votes)
    if ruling.effect == "deny" or never_met:
        return Judgement("denied", "", ruling)
    return Judgement("asked" if ruling.demands else "allowed", "", ruling)


def _decision(reader: Reader, state: State) -> Decision | None:
    if state.status is Status.REJECTED:
        return "rejected"
    if state.status is Status.SUPERSEDED:
        successor = reader.find(state.superseded_by or "")
        chose_another = any(vote.decision == "answer" for vote in state.votes)
        return (
            "changed" if chose_another or (successor and successor.origin.actor != state.requester) else None
        )
    return "approved" if state.approvers and (state.claim or state.status in _CLEARED) else None
