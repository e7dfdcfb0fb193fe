"""The tags by which lists find proposals. A proposal's tags follow from its state alone."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.model.directory import Directory
from signoff.model.state import State, Status
from signoff.policy.approvers import barred
from signoff.policy.readers import readers

ASKED, GRANTED = "asked", "granted"


def tags_of(state: State) -> set[str]:
    names, roles = readers(state)
    tags = {*_each("name", names), *_each("role", roles)}
    if state.status is Status.PENDING:
        voters = {vote.sender.actor for vote in state.votes}  # not their delegators, who may be needed again
        tags |= {*_each("asks-role", state.roles), *_each("asks", state.named)}
        tags |= {
            *_each("out", {*barred(state), *voters}),
            *map(quiet, set(state.deferred) - {*state.summarised, *voters}),
        }
    if state.review_by and state.feedback is None:
        tags |= {f"review:{state.review_by}", *_each("out", {*barred(state), *state.adjusters})}
    if state.granted_on:
        tags.add(GRANTED)
    if _was_decided(state):
        tags.add(decided(state.request.action))
    return (
        tags
        | ({ASKED} if state.told or state.unattended else set())
        | ({at_level(state.level)} if state.level else set())
    )


def _was_decided(state: State) -> bool:
    """Whether people decided it. If an approver revised it, the revision is tagged instead."""
    was_voted_on = state.status is Status.REJECTED or (state.claim is not None and bool(state.votes))
    was_changed = state.supersedes is not None and state.origin.actor in state.revisers
    return state.kind == "action" and (was_voted_on or was_changed or bool(state.children))


def decided(action: str) -> str:
    return f"decided:{action}"


def quiet(person: str) -> str:
    return f"quiet:{person}"


def at_level(level: str) -> str:
    return f"level:{level}"


def readable_by(name: str, directory: Directory) -> set[str] | None:
    """The tags of the proposals that someone may read, or None for all. It mirrors `may_read`."""
    covers = directory.delegators(name)
    roles = (role for holder in (name, *covers) for role in directory.roles_of(holder))
    return (
        None
        if directory.reads_everything(name)
        else {f"name:{name}", *_each("role", roles), *_each("asks", covers)}
    )


def awaiting(name: str, directory: Directory, *, review: bool = False) -> sa.ColumnElement[bool]:
    """The proposals that a person may decide or review, as themselves or as a delegate."""

    def as_one(principal: str) -> sa.ColumnElement[bool]:
        roles = directory.roles_of(principal)
        asked = has_any([f"asks:{principal}", *_each("asks-role", roles)])
        return (among(_each("review", roles)) if review else asked) & ~has_any(
            _each("out", {name, principal})
        )

    return sa.or_(*map(as_one, (name, *directory.delegators(name))))


def has_any(tags: Collection[str]) -> sa.ColumnElement[bool]:
    return sa.exists().where(t.tags.c.seq == t.proposals.c.seq, t.tags.c.tag.in_(tags))


def among(tags: Collection[str]) -> sa.ColumnElement[bool]:
    """Like `has_any`, for tags that few proposals have: the database starts from those."""
    return t.proposals.c.seq.in_(sa.select(t.tags.c.seq).where(t.tags.c.tag.in_(tags)))


def _each(kind: str, names: Iterable[str]) -> list[str]:
    return [f"{kind}:{name}" for name in names]
