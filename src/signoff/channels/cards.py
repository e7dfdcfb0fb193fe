"""A proposal as the lines of a chat card. Each line is plain text, and nobody's words can start a new one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from signoff.card_layout import CardLayout, Row
from signoff.model.text import as_json, visible
from signoff.model.views import Proposal
from signoff.service.channel import Notification, summary

_MOST_CHARS = 5_000
_MOST_BYTES = 12_000  # within both services' limits, even once escaped


@dataclass(frozen=True)
class Button:
    name: str  # approve, reject, text, a built-in move, or `option-` and a position
    label: str
    style: Literal["primary", "danger"] | None = None


@dataclass(frozen=True)
class Ballot:
    vote: dict[str, str]  # what its buttons send back
    prompt: str
    buttons: list[Button]


@dataclass(frozen=True)
class ChatCard:
    title: str
    state: str
    sections: list[tuple[str, list[str]]]
    link: str
    ballot: Ballot | None

    def as_link(self, why: str, *, with_state: bool) -> "ChatCard":
        """What isn't shown whole can't be approved."""
        where = "it can be decided only in the inbox" if self.ballot else "see the inbox for the rest"
        state = f"{self.state if with_state else self.title + '.'} {why}, so {where}."
        return replace(self, state=state, sections=[], ballot=None)


def chat_card(notification: Notification, viewer: str, public_url: str) -> ChatCard:
    if notification.event.type == "summary":
        return ChatCard("Summary", summary(notification), [], f"{public_url}/", None)
    proposal, facts = notification.proposal, CardLayout(notification.proposal, notification.money)
    is_open = proposal.status == "pending" and viewer not in (vote.approver for vote in proposal.votes)
    deadline = (
        f" It expires at {proposal.expires_at:%Y-%m-%d %H:%M} UTC." if proposal.status == "pending" else ""
    )
    needed = "Approval needed" if proposal.choices is None else "Answer needed"
    alert = "Critical, unsure and not asked. " if proposal.over_budget else ""
    alert = "For your information. " if proposal.level == "notify" and not proposal.needs else alert
    card = ChatCard(
        title=f"{alert}{needed if is_open else proposal.status.capitalize()}: {facts.what}",
        state=visible(proposal.explanation) + deadline,
        sections=[
            (title, [visible(line) for line in lines] or ["Nothing."]) for title, lines in _sections(facts)
        ],
        link=f"{public_url}/proposals/{proposal.id}",
        ballot=_ballot(facts) if is_open else None,
    )
    whole = "\n".join([card.state, *(line for _, lines in card.sections for line in lines)])
    escaped = as_json(as_json(whole.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")))
    if len(whole) <= _MOST_CHARS and len(escaped.encode()) <= _MOST_BYTES:
        return card
    return card.as_link("This proposal does not fit on a chat card", with_state=len(card.state) <= 1000)


def _sections(facts: CardLayout) -> Iterator[tuple[str, Iterable[str]]]:
    proposal = facts.proposal
    if proposal.kind == "notice":
        yield "Status notice, not verified", [f"{proposal.requester}: {as_json(facts.title)}"]
        return
    if proposal.kind == "question":
        yield "Question", _asked(facts)
    elif proposal.kind == "plan":
        # In one section, because Slack takes only 50 blocks.
        yield "Steps, in order", (line for pair in enumerate(facts.steps, 1) for line in _step(facts, *pair))
    else:
        yield "What was proposed" if proposal.final else "What will run", _lines(facts.rows(proposal.args))
        yield "Fetched by Signoff", _fetched(facts)
        if proposal.choices:
            yield "Options", _options(facts)
    yield "Claimed by the requester, not verified", _claimed(facts)
    yield "Decision", _standing(proposal)


def _step(plan: CardLayout, number: int, step: CardLayout) -> Iterator[str]:
    yield f"Step {number}: {step.proposal.action} ({plan.proposal.steps[number - 1].status})"
    yield from _lines(step.rows(step.proposal.args), f"Step {number} argument ")
    yield from (f"Step {number}, fetched by Signoff. {line}" for line in _fetched(step))


def _asked(facts: CardLayout) -> Iterator[str]:
    args = facts.proposal.args
    yield as_json(args["question"])
    yield from _options(facts)
    if suggestion := args.get("suggestion"):
        label = next((each["label"] for each in args["options"] if each["id"] == suggestion), suggestion)
        yield f"Its own suggestion: {as_json(label)}"
    yield "The requester waits for the answer." if args["blocking"] else "The requester carries on meanwhile."


def _options(facts: CardLayout) -> Iterator[str]:
    for number, option in enumerate(facts.proposal.choices or (), 1):
        then = f", which proposes {option['action']}" if "action" in option else ""
        yield f"Option {number}: {as_json(option['label'])}{then}"
        yield from (
            _lines(facts.of_call(option).rows(option["args"]), f"Option {number} argument ") if then else ()
        )


def _ballot(facts: CardLayout) -> Ballot:
    proposal = facts.proposal
    vote = {"id": proposal.id, "digest": proposal.digest or ""}
    if proposal.choices is None:
        buttons = [Button("approve", "Approve", "primary"), Button("reject", "Reject", "danger")]
        return Ballot(vote, "Comment (needed to reject)", buttons)
    buttons = [
        Button(f"option-{index}", f"{index + 1}. {_on_a_button(option['label'])}")
        for index, option in enumerate(proposal.choices)
    ]
    buttons += [] if facts.is_about_a_step else [Button("text", "Send my words", "primary")]
    buttons += [Button(move, move.capitalize()) for move in facts.moves]
    return Ballot(
        vote, "A remark" if facts.is_about_a_step else "Your answer, or a remark on an option", buttons
    )


def _on_a_button(label: str) -> str:
    """The card has it whole, under the same number."""
    plain = "".join(" " if char in "&<>" else char for char in visible(label))
    return plain if len(plain) <= 30 else plain[:30] + "…"


def _standing(proposal: Proposal) -> Iterator[str]:
    yield f"Policy: {proposal.rule or 'no rule'}"
    if proposal.parent:
        yield f"This was made from {proposal.parent}."
    if proposal.supersedes:
        editors = ", ".join([*proposal.editors, *proposal.adjusters]) or proposal.requester
        yield f"This is a revision, edited by {editors}."
    yield from (
        f"{vote.approver}{f' for {vote.acting_for}' * bool(vote.acting_for)}: {vote.decision}"
        for vote in proposal.votes
    )


def _lines(rows: Iterable[Row], prefix: str = "") -> list[str]:
    def line(row: Row) -> str:
        fetched = ", ".join(row.fetched[:3]) + " and others" * (len(row.fetched) > 3)
        clash = f"  ⚠ CONFLICT: Signoff fetched {fetched}" if row.fetched else ""
        return f"{f'{prefix}{row.path}'.strip()}: {row.money or as_json(row.value)}{clash}"

    return list(map(line, rows))


def _fetched(facts: CardLayout) -> Iterator[str]:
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


def _claimed(facts: CardLayout) -> Iterator[str]:
    proposal = facts.proposal
    yield f"Requester: {proposal.requester}" + (
        f", for {proposal.on_behalf_of}" if proposal.on_behalf_of else ""
    )
    yield f"Reason: {as_json(proposal.reason)}"
    if proposal.level:
        confidence = "none given" if proposal.confidence is None else proposal.confidence
        yield f"Confidence: {confidence} ({proposal.level})"
    if proposal.doubt:
        yield f"Why it is unsure: {as_json(proposal.doubt)}"
    for number, exhibit in enumerate(facts.evidence, 1):
        yield from _lines(exhibit.rows, f"Evidence {number} ")
