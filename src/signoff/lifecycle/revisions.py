"""Replace a proposal with a new one, which starts with no votes."""

from dataclasses import replace
from datetime import datetime

from signoff.lifecycle import admission, comments, plans
from signoff.lifecycle.decisions import check_digest
from signoff.lifecycle.draft import Draft, check_kind, saying
from signoff.lifecycle.messages import GiveComment, Revise
from signoff.model.directory import Directory
from signoff.model.errors import SignoffError
from signoff.model.ruling import Ruling
from signoff.model.state import UNCLAIMED, State, Status, successor_id
from signoff.model.values import JsonObject, canonical
from signoff.policy import approvers

_MAY_BE_PROPOSED_AGAIN = (Status.STALE, Status.EXPIRED)


def revise(draft: Draft, message: Revise) -> None:
    old, actor = draft.state, message.sender.actor
    _vet(draft, message)
    if message.admit is None:
        return
    admit = message.admit if actor == old.requester else admission.requiring_approval(old, message.admit)
    made = successor(old, message, draft.now)
    # Both the rule that asked and the one that asks now must let an approver make this change.
    if actor != old.requester and all(_adjusts(old, message.args, one) for one in (old.ruling, admit.ruling)):
        adjusters = tuple(dict.fromkeys([*old.adjusters, actor]))
        made = made.model_copy(update={"editors": old.editors, "adjusters": adjusters})
        admit = replace(
            admit, ruling=admit.ruling.model_copy(update={"message": message.admit.ruling.message})
        )
    new = Draft(made, draft.directory, draft.now, list(admission.receive(made).events))
    if (message.comment or "").strip():
        comments.add(new, GiveComment(message.sender, message.masking.hide(message.comment)), set())
    admission.admit(new, admit)
    if shortage := admission.missing_approvers(new.state, draft.directory):
        raise SignoffError("no_approver", f"The revision was not made, because {shortage}.")

    comment = message.masking.hide(message.comment)  # the old proposal's masking doesn't know a new secret
    plans.start_if_cleared(new)
    draft.successor = new.finish()
    draft.set(superseded_by=new.state.id)
    said = {"comment": comment}
    if old.final:
        draft.note("proposed_again", message.sender, said, superseded_by=new.state.id)
    else:
        explanation = f"Nothing ran: {actor} replaced it with {new.state.id}{saying(comment)}"
        draft.move("superseded", explanation, message.sender, said, superseded_by=new.state.id)


def check_reviser(old: State, directory: Directory, actor: str) -> None:
    check_kind(old, "revised", "action", "plan")
    if old.erased_at:
        raise SignoffError("already_decided", "This proposal was erased; make a new one.")
    if old.plan_id:
        raise SignoffError("wrong_kind", f"This is a step of the plan {old.plan_id}, so it can't be revised.")
    if actor != old.requester and not approvers.may_revise(old, actor, directory):
        raise SignoffError(
            "not_eligible", "Only the requester or an eligible approver may revise a proposal."
        )


def _adjusts(old: State, args: JsonObject, ruling: Ruling | None) -> bool:
    def may(name: str) -> bool:
        way, before, after = (
            ruling.adjustable.get(name) if ruling else None,
            old.request.args.get(name),
            args.get(name),
        )
        are_numbers = all(type(value) in (int, float) for value in (before, after))
        return way == "any" or (are_numbers and way == ("lower" if after < before else "raise"))  # type: ignore[operator]

    def form(values: JsonObject, name: str) -> bytes | None:
        return canonical(values[name]) if name in values else None

    changed = [
        name for name in {*old.request.args, *args} if form(old.request.args, name) != form(args, name)
    ]
    return bool(changed) and all(map(may, changed))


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
    actor, is_unchanged = message.sender.actor, canonical(message.args) == canonical(old.request.args)
    return State(
        id=successor_id(old.id),
        requester=old.requester,
        requester_roles=old.requester_roles,
        on_behalf_of_roles=old.on_behalf_of_roles,
        request=old.request.model_copy(update={"args": message.args}),
        generated=message.generated,
        masking=message.masking,
        is_exclusive=old.is_exclusive,
        origin=message.sender,
        trace=old.trace,
        received_at=now,
        expires_at=now + (old.expires_at - old.received_at),
        revision=old.revision + 1,
        editors=old.editors
        if is_unchanged or actor in (old.requester, *old.editors)
        else (*old.editors, actor),
        adjusters=old.adjusters,
        supersedes=old.id,
    )
