"""Replace a proposal with a new one, which starts with no votes."""

from datetime import datetime

from signoff.lifecycle import admission, plans
from signoff.lifecycle.decisions import check_digest
from signoff.lifecycle.draft import Draft, check_kind, saying
from signoff.lifecycle.messages import Revise
from signoff.model.directory import Directory
from signoff.model.errors import SignoffError
from signoff.model.state import UNCLAIMED, State, Status, successor_id
from signoff.policy import approvers

_MAY_BE_PROPOSED_AGAIN = (Status.STALE, Status.EXPIRED)


def revise(draft: Draft, message: Revise) -> None:
    old, actor = draft.state, message.sender.actor
    _vet(draft, message)
    if message.admit is None:
        return
    new = Draft(successor(old, message, draft.now), draft.directory, draft.now)
    new.events += admission.receive(new.state).events
    is_own = actor == old.requester
    admission.admit(new, message.admit if is_own else admission.never_allowed(old, message.admit))
    if shortage := admission.missing_approvers(draft, new.state):
        raise SignoffError("no_approver", f"The revision was not made, because {shortage}.")

    plans.start_if_cleared(new)
    draft.successor = new.finish()
    draft.set(superseded_by=new.state.id)
    comment = message.masking.hide(message.comment)  # the old proposal's masking doesn't know a new secret
    said = {"comment": comment}
    if old.final:
        draft.note("proposed_again", message.sender, said, superseded_by=new.state.id)
    else:
        explanation = f"Nothing ran: {actor} replaced it with {new.state.id}{saying(comment)}"
        draft.move("superseded", explanation, message.sender, said, superseded_by=new.state.id)


def check_reviser(old: State, directory: Directory, actor: str) -> None:
    check_kind(old, "revised", "action", "plan")
    if old.plan_id:
        raise SignoffError("wrong_kind", f"This is a step of the plan {old.plan_id}, so it can't be revised.")
    mends_own_edit = actor in old.editors and actor in directory.holders(old.roles)
    if not (actor == old.requester or mends_own_edit or actor in approvers.eligible_now(old, directory)):
        raise SignoffError(
            "not_eligible", "Only the requester or an eligible approver may revise a proposal."
        )


def _vet(draft: Draft, message: Revise) -> None:
    old = draft.state
    check_reviser(old, draft.directory, message.sender.actor)
    if old.superseded_by:
        raise SignoffError(
            "already_decided", f"Too late: the proposal was replaced with {old.superseded_by}."
        )
    if old.status not in UNCLAIMED and old.status not in _MAY_BE_PROPOSED_AGAIN:
        raise draft.too_late()
    check_digest(old, message.digest)
    if old.revision >= message.max_revisions:
        raise SignoffError(
            "revision_limit", f"A proposal may be revised {message.max_revisions} times at most."
        )


def successor(old: State, message: Revise, now: datetime) -> State:
    actor = message.sender.actor
    return State(
        id=successor_id(old.id),
        requester=old.requester,
        request=old.request.model_copy(update={"args": message.args}),
        generated=message.generated,
        masking=message.masking,
        origin=message.sender,
        received_at=now,
        expires_at=now + (old.expires_at - old.received_at),
        revision=old.revision + 1,
        editors=old.editors if actor in (old.requester, *old.editors) else (*old.editors, actor),
        supersedes=old.id,
    )
