"""Render a proposal as a chat card. Lines are plain text, and a requester can't inject a line break."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from signoff.card_layout import CardLayout, Changed, Row
from signoff.card_layout.words import outcome
from signoff.model.text import as_json, readable, visible
from signoff.model.views import Proposal
from signoff.service.channel import Notification, summary

_MAX_CHARS = 5_000
_MAX_BYTES = 12_000  # This fits Slack's and Feishu's limits, even after escaping.


@dataclass(frozen=True)
class Button:
    name: str  # approve, reject, ask, text, a built-in move, or `option-` and a position
    label: str
    style: Literal["primary", "danger"] | None = None


@dataclass(frozen=True)
class DecisionForm:
    vote: dict[str, str]  # what its buttons send back
    prompt: str
    buttons: list[Button]


@dataclass(frozen=True)
class ChatCard:
    title: str
    state: str
    sections: list[tuple[str, list[str]]]
    link: str
    form: DecisionForm | None

    def as_link(self, why: str, *, with_state: bool) -> "ChatCard":
        """Reduce the card to a link. It has no buttons, since nobody may approve what they can't see."""
        where = "it can be decided only in the inbox" if self.form else "see the inbox for the rest"
        state = f"{self.state if with_state else self.title + '.'} {why}, so {where}."
        return replace(self, state=state, sections=[], form=None)


def chat_card(notification: Notification, viewer: str, public_url: str) -> ChatCard:
    if notification.event.type == "summary":
        return ChatCard("Summary", summary(notification), [], f"{public_url}/", None)
    proposal = notification.proposal
    layout = CardLayout(proposal, notification.money, notification.predecessor)
    cannot_decide = (proposal.requester, *(vote.approver for vote in proposal.votes))
    is_open = proposal.status == "pending" and viewer not in cannot_decide
    deadline = (
        f" It expires at {proposal.expires_at:%Y-%m-%d %H:%M} UTC." if proposal.status == "pending" else ""
    )
    deadline += " Approve it in the inbox, with your passkey." * (is_open and proposal.passkey_required)
    needed = "Approval needed" if proposal.choices is None else "Answer needed"
    alert = "Critical: allowed without approval despite doubt. " if proposal.over_budget else ""
    alert = "For your information. " if proposal.level == "notify" and not proposal.needs else alert
    card = ChatCard(
        title=f"{alert}{needed if is_open else outcome(proposal)}: {layout.what}",
        state=visible(proposal.explanation) + deadline,
        sections=[
            (title, [readable(line) for line in lines] or ["Nothing."]) for title, lines in _sections(layout)
        ],
        link=f"{public_url}/proposals/{proposal.id}",
        form=_decision_form(layout) if is_open else None,
    )
    whole = "\n".join([card.state, *(line for _, lines in card.sections for line in lines)])
    escaped = as_json(as_json(whole.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")))
    if len(whole) <= _MAX_CHARS and len(escaped.encode()) <= _MAX_BYTES:
        return card
    return card.as_link("This proposal does not fit on a chat card", with_state=len(card.state) <= 1000)


def _sections(layout: CardLayout) -> Iterator[tuple[str, Iterable[str]]]:
    proposal = layout.proposal
    if proposal.kind == "notice":
        yield "Status notice, not verified", [f"{proposal.requester}: {as_json(layout.title)}"]
        return
    if layout.comments:
        yield "Comments", _comments(layout)
    if layout.revised:
        yield "What the revision changed", _changes(layout.revised)
    if proposal.kind == "question":
        yield "Question", _asked(layout)
    elif proposal.kind == "plan":
        # All steps share one section, because Slack allows only 50 blocks.
        yield (
            "Steps, in order",
            (line for pair in enumerate(layout.steps, 1) for line in _step(layout, *pair)),
        )
    else:
        yield "What was proposed" if proposal.final else "What will run", _lines(layout.arguments)
        yield "Fetched by Signoff", _fetched(layout)
        if proposal.choices:
            yield "Options", _options(layout)
    yield "Claimed by the requester, not verified", _claimed(layout)
    yield "Decision", _decision(proposal)


def _step(plan: CardLayout, number: int, step: CardLayout) -> Iterator[str]:
    yield f"Step {number}: {step.proposal.action} ({plan.proposal.steps[number - 1].status})"
    yield from _lines(step.arguments, f"Step {number} argument ")
    yield from (f"Step {number}, fetched by Signoff. {line}" for line in _fetched(step))


def _asked(layout: CardLayout) -> Iterator[str]:
    args = layout.proposal.args
    yield as_json(args["question"])
    yield from _options(layout)
    if suggestion := args.get("suggestion"):
        label = next((each["label"] for each in args["options"] if each["id"] == suggestion), suggestion)
        yield f"The requester's suggestion: {as_json(label)}"
    yield "The requester waits for the answer." if args["blocking"] else "The requester carries on meanwhile."


def _options(layout: CardLayout) -> Iterator[str]:
    for number, option in enumerate(layout.proposal.choices or (), 1):
        then = f", which proposes {option['action']}" if "action" in option else ""
        yield f"Option {number}: {as_json(option['label'])}{then}"
        yield from (_lines(layout.of_call(option).arguments, f"Option {number} argument ") if then else ())


def _decision_form(layout: CardLayout) -> DecisionForm:
    proposal = layout.proposal
    vote = {"id": proposal.id, "digest": proposal.digest or ""}
    if proposal.choices is None:
        buttons = [Button("approve", "Approve", "primary"), Button("reject", "Reject", "danger")]
        buttons = buttons[1:] if proposal.passkey_required else buttons
        return DecisionForm(
            vote, "Comment (needed to reject or ask)", [*buttons, Button("ask", "Ask the requester")]
        )
    buttons = [
        Button(
            f"option-{index}",
            f"{index + 1}. {'Reject: ' * layout.rejects(option)}{_on_a_button(option['label'])}",
        )
        for index, option in enumerate(proposal.choices)
    ]
    buttons += [Button(each.name, each.label) for each in layout.other_answers]
    return DecisionForm(
        vote, "A remark" if layout.is_about_a_step else "Your answer, or a remark on an option", buttons
    )


def _on_a_button(label: str) -> str:
    """Shorten a label. The card shows it in full under the same number."""
    plain = "".join(" " if char in "&<>" else char for char in visible(label))
    return plain if len(plain) <= 30 else plain[:30] + "…"


def _decision(proposal: Proposal) -> Iterator[str]:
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


def _comments(layout: CardLayout) -> Iterator[str]:
    for comment in layout.comments:
        is_a_claim = comment.by == layout.proposal.requester
        says = "claims, not verified" if is_a_claim else "asks" if comment.needs_reply else "says"
        yield f"{comment.by} {says}: {as_json(comment.text)}"


def _lines(rows: Iterable[Row], prefix: str = "") -> Iterator[str]:
    for row in rows:
        fetched = ", ".join(row.fetched[:3]) + " and others" * (len(row.fetched) > 3)
        clash = f"  ⚠ CONFLICT: Signoff fetched {fetched}" if row.fetched else ""
        shown = f"({row.text.caption})" if row.text else f"(exactly {row.same_as})" if row.same_as else None
        yield f"{f'{prefix}{row.path}'.strip()}: {shown or _value(row)}{clash}"
        yield from row.text.in_plain_text() if row.text else ()


def _value(row: Row | None) -> str:
    return row.money or as_json(row.value) if row else "(not given)"


def _changes(changes: Iterable[Changed]) -> Iterator[str]:
    for change in changes:
        if change.text:
            yield f"Change {change.label}: ({change.text.caption})"
            yield from change.text.in_plain_text()
        else:
            yield f"Change {change.label}: {_value(change.before)} → {_value(change.after)}"


def _fetched(layout: CardLayout) -> Iterator[str]:
    found = layout.inspection
    yield from (f"{name.capitalize()}: {found[name]}" for name in ("summary", "system") if found.get(name))
    if found.get("reversible") is not None:
        yield "Can be undone." if found["reversible"] else "Can't be undone."
    yield from _changes(layout.changes)
    yield from _lines(layout.facts, "Fact ")
    for number, rows in enumerate(layout.records, 1):
        yield from _lines(rows, f"Record {number} ")


def _claimed(layout: CardLayout) -> Iterator[str]:
    proposal = layout.proposal
    yield f"Requester: {proposal.requester}" + (
        f", for {proposal.on_behalf_of}" if proposal.on_behalf_of else ""
    )
    yield f"Reason: {as_json(proposal.reason)}"
    if proposal.level:
        confidence = "none given" if proposal.confidence is None else proposal.confidence
        yield f"Confidence: {confidence} ({proposal.level})"
    if proposal.doubt:
        yield f"Why the requester is unsure: {as_json(proposal.doubt)}"
    for number, item in enumerate(layout.evidence, 1):
        yield from _lines(item.rows, f"Evidence {number} ")
