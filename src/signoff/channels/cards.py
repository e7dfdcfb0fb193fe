"""A proposal as the lines of a chat card. Each line is plain text, and nobody's words can start a new one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from signoff.channels import Notice
from signoff.facts import Facts, Row
from signoff.model.text import as_json, visible
from signoff.model.views import Proposal

_MOST_CHARS = 5_000
_MOST_BYTES = 12_000  # within both services' limits, even once escaped


@dataclass(frozen=True)
class ChatCard:
    title: str
    state: str
    sections: list[tuple[str, list[str]]]
    link: str
    vote: dict[str, str] | None  # what its buttons send back; None where it has none

    def as_link(self, why: str, *, with_state: bool) -> "ChatCard":
        """What isn't shown whole can't be approved."""
        where = "it can be decided only in the inbox" if self.vote else "see the inbox for the rest"
        state = f"{self.state if with_state else self.title + '.'} {why}, so {where}."
        return replace(self, state=state, sections=[], vote=None)


def chat_card(notice: Notice, viewer: str, public_url: str) -> ChatCard:
    proposal, facts = notice.proposal, Facts(notice.proposal, notice.money)
    is_open = proposal.status == "pending" and viewer not in (vote.approver for vote in proposal.votes)
    deadline = (
        f" It expires at {proposal.expires_at:%Y-%m-%d %H:%M} UTC." if proposal.status == "pending" else ""
    )
    sections = {
        "What was proposed" if proposal.final else "What will run": _lines(facts.rows(proposal.args)),
        "Fetched by Signoff": list(_fetched(facts)) or ["Nothing."],
        "Claimed by the requester, not verified": list(_claimed(facts)),
        "Decision": list(_standing(proposal)),
    }
    card = ChatCard(
        title=f"{'Approval needed' if is_open else proposal.status.capitalize()}: {proposal.action}",
        state=visible(proposal.explanation) + deadline,
        sections=[
            (title, [visible(line) for line in lines] or ["Nothing."]) for title, lines in sections.items()
        ],
        link=f"{public_url}/proposals/{proposal.id}",
        vote={"id": proposal.id, "digest": proposal.digest or ""} if is_open else None,
    )
    whole = "\n".join([card.state, *(line for _, lines in card.sections for line in lines)])
    escaped = as_json(as_json(whole.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")))
    if len(whole) <= _MOST_CHARS and len(escaped.encode()) <= _MOST_BYTES:
        return card
    return card.as_link("This proposal does not fit on a chat card", with_state=len(card.state) <= 1000)


def _standing(proposal: Proposal) -> Iterator[str]:
    yield f"Policy: {proposal.rule or 'no rule'}"
    if proposal.supersedes:
        yield f"This is a revision, edited by {', '.join(proposal.editors) or proposal.requester}."
    yield from (f"{vote.approver}: {vote.decision}" for vote in proposal.votes)


def _lines(rows: Iterable[Row], prefix: str = "") -> list[str]:
    def line(row: Row) -> str:
        fetched = ", ".join(row.fetched[:3]) + " and others" * (len(row.fetched) > 3)
        clash = f"  ⚠ CONFLICT: Signoff fetched {fetched}" if row.fetched else ""
        return f"{f'{prefix}{row.path}'.strip()}: {row.money or as_json(row.value)}{clash}"

    return list(map(line, rows))


def _fetched(facts: Facts) -> Iterator[str]:
    found = facts.inspection
    yield from (f"{name.capitalize()}: {found[name]}" for name in ("summary", "system") if found.get(name))
    if found.get("reversible") is not None:
        yield "Can be undone." if found["reversible"] else "Can't be undone."
    for change in found.get("diff") or ():
        before, after = (
            facts.money(change["field"], change[k]) or as_json(change[k]) for k in ("before", "after")
        )
        yield f"Change {change['field']}: {before} → {after}"
    yield from _lines(facts.rows(found["facts"]) if found.get("facts") else [], "Fact ")
    for number, rows in enumerate(facts.records, 1):
        yield from _lines(rows, f"Record {number} ")


def _claimed(facts: Facts) -> Iterator[str]:
    proposal = facts.proposal
    yield f"Requester: {proposal.requester}" + (
        f", for {proposal.on_behalf_of}" if proposal.on_behalf_of else ""
    )
    yield f"Reason: {as_json(proposal.reason)}"
    for number, exhibit in enumerate(facts.evidence, 1):
        yield from _lines(exhibit.rows, f"Evidence {number} ")
