"""The terminal's tables and cards."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from signoff.card_layout import CardLayout, Changed, Row, texts
from signoff.cli.terminal import Block, Columns, Styled
from signoff.model.durations import spell_duration
from signoff.model.money import Money
from signoff.model.text import as_json, readable, visible
from signoff.model.views import Event, Need, Proposal

_COLOURS = {
    "succeeded": "green",
    "answered": "green",
    "partial": "red",
    "unknown": "bold magenta",
    "failed": "red",
    "errored": "red",
    "denied": "red",
    "rejected": "red",
}
_LONGEST_ARGS = 500  # characters, in the list of events
_LINE_STYLES = {"-": "red", "+": "green"}
_SHOWN_ELSEWHERE = {
    "status",
    "rule_source",
    "terms",
    "charge",
    "inspection",
    "signature",
    "public_key",
    "expires_at",
    "by_all",
    "passkey",
    "steps",
}

CardLine = tuple[str, Block]  # with its label


def table(headings: Sequence[str], rows: Iterable[Sequence[str | Styled]], folding: int) -> Block:
    titles = [Styled(visible(name), "bold") for name in headings]
    return Columns([titles, *rows], folding, has_headings=True)


def status(proposal: Proposal) -> Styled:
    return Styled(proposal.status, _COLOURS.get(proposal.status, "dim" if proposal.final else "yellow"))


def _time_left(proposal: Proposal) -> str:
    if proposal.status not in ("received", "pending", "approved"):
        return ""
    left = proposal.expires_at - datetime.now(UTC)
    return spell_duration(left) if left.total_seconds() > 0 else "overdue"


def line(proposal: Proposal) -> Block:
    return [Styled.joined(proposal.id, "  ", status(proposal)), proposal.explanation]


def proposals(items: Sequence[Proposal], money: Mapping[str, Money]) -> Block:
    def what(proposal: Proposal) -> str:
        layout = CardLayout(proposal, money)
        has_title = proposal.kind != "action" or layout.inspection.get("summary")
        words = _short(f"{layout.what}: {layout.title if has_title else as_json(proposal.args)}")
        return f"{words} · {layout.amount}" if layout.amount else words

    rows = ((p.id, status(p), p.requester, _time_left(p), what(p)) for p in items)
    return table(["ID", "Status", "By", "Left", "What"], rows, folding=4)


def _short(text: str) -> str:
    return text if len(text) <= 120 else text[:120] + "… (see `show`)"


def events(items: Sequence[Event]) -> Block:
    def what(event: Event) -> str:
        if "explanation" in event.data and "result" not in event.data:
            cause = event.data.get("cause") if event.type in ("held", "not_sent") else None
            return f"{event.data['explanation']} {cause or ''}"
        details = {
            name: value
            for name, value in event.data.items()
            if name not in _SHOWN_ELSEWHERE and value not in (None, [])
        }
        if len(as_json(details.get("args"))) > _LONGEST_ARGS:
            details["args"] = "as on the card"
        return " ".join(
            f"{name}={as_json(value)}" for name, value in details.items() if name != "explanation"
        )

    rows = (
        (f"{e.at:%m-%d %H:%M:%S}", e.type, e.actor + (f" ({e.door})" if e.door else ""), what(e))
        for e in items
    )
    return table(["At (UTC)", "Event", "By", "Details"], rows, folding=3)


def card(proposal: Proposal, money: Mapping[str, Money], predecessor: Proposal | None = None) -> Block:
    layout = CardLayout(proposal, money, predecessor)
    grid: list[tuple[Block, Block]] = [
        (_label("Proposal"), Styled.joined(proposal.id, "  ", status(proposal))),
        ("", proposal.explanation),
    ]
    sections: dict[str, Iterable[CardLine]] = {
        **(
            {"What the revision changed": _listed("Changes", _changes(layout.revised))}
            if layout.revised
            else {}
        ),
        **_subject(layout),
        "Claimed by the requester": _claimed(layout),
        **({"Comments": _comments(layout)} if layout.comments else {}),
        "Decision": _decision(proposal),
    }
    for title, rows in sections.items():
        grid += [("", ""), ("", Styled(title, "bold underline"))]
        grid += [(_label(label), value) for label, value in rows]
    # The digest is outside the grid, so that it fits on one line of 80 columns.
    return [Columns(grid, 1), "", Styled.joined(_label("Digest  "), proposal.digest or "none yet")]


def _label(text: str) -> Styled:
    return Styled(visible(text), "dim")


def _options(layout: CardLayout) -> Iterator[tuple[str, str]]:
    for option in layout.proposal.choices or ():
        yield "Option", option["id"] + f": {option['label']}" * (option["label"] != option["id"])
        if "action" in option:
            yield "  proposes", f"{option['action']} {_in_a_line(layout.of_call(option), option['args'])}"


def _subject(layout: CardLayout) -> dict[str, list[CardLine]]:
    proposal, args = layout.proposal, layout.proposal.args
    if proposal.kind == "notice":
        return {"Status notice": [("Message", args["message"]), ("For", args["role"])]}
    if proposal.kind == "question":
        rows: list[CardLine] = [("Question", args["question"]), *_options(layout)]
        rows += [("Suggestion", args["suggestion"])] if args.get("suggestion") else []
        return {"What is asked": [*rows, ("Blocking", "yes" if args["blocking"] else "no")]}
    sections: dict[str, list[CardLine]] = {}
    for number, own in enumerate(layout.steps or [layout], 1):
        step = f"Step {number} ({proposal.steps[number - 1].status}): " if proposal.steps else ""
        uninspected = proposal.digest and not own.inspection
        sections[step + ("What was proposed" if proposal.final else "What will run")] = [
            ("Action", own.proposal.action),
            *_listed("Arguments", _laid_out(own, own.proposal.args, own.arguments)),
        ]
        sections[step + "Fetched by Signoff"] = list(_fetched(own)) or [
            ("", "nothing: the action has no inspect hook" if uninspected else "nothing so far")
        ]
    return sections


def _listed(label: str, values: Iterable[Block]) -> list[CardLine]:
    return [("" if index else label, value) for index, value in enumerate(values)]


def _value(value: Any, money: str | None) -> str:
    return f"{money} ({value})" if money else as_json(value)


def _pairs(layout: CardLayout, values: dict[str, Any]) -> list[str]:
    """Values with money among them are laid out flat, so that each amount can be shown as money."""
    if any(row.money for row in layout.rows(values)):
        return [f"{row.path} = {_value(row.value, row.money)}" for row in layout.rows(values)]
    return [
        f"{name if name.isidentifier() else as_json(name)} = {as_json(value)}"
        for name, value in values.items()
    ]


def _laid_out(layout: CardLayout, values: dict[str, Any], rows: list[Row]) -> Iterable[Block]:
    return _rows(rows) if _have_text(rows) else _pairs(layout, values)


def _have_text(rows: list[Row]) -> bool:
    return any(row.text or row.same_as for row in rows)


def _rows(rows: Iterable[Row]) -> Iterator[Block]:
    for row in rows:
        if row.text:
            yield from _text(row.path, row.text)
        else:
            shown = f"(exactly {row.same_as})" if row.same_as else _value(row.value, row.money)
            yield f"{row.path} = {shown}"


def _text(label: str, text: texts.Text) -> Iterator[Block]:
    yield f"{label}: ({text.caption})"
    # A long line wraps beside the gutter, so that its rest can't pass for another line.
    grid: list[tuple[Block, Block]] = []
    for stretch in text.fixed_stretches:
        if stretch.is_folded:
            grid.append((_label("      ⋯ "), _label(stretch.caption)))
        for line in () if stretch.is_folded else stretch.lines:
            style, shown = _LINE_STYLES.get(line.sign, ""), line.in_plain_text
            marks = line.marks if readable(line.text) == line.text else ()
            spans = [
                (len(shown[:start].expandtabs(4)), len(shown[:end].expandtabs(4))) for start, end in marks
            ]
            marked = tuple((start, end, "reverse") for start, end in spans)
            grid.append((Styled(line.gutter, style), Styled(shown.expandtabs(4), style, marked)))
    yield Columns(grid, 1, gap=0)


def _changes(changes: Iterable[Changed]) -> Iterator[Block]:
    for change in changes:
        if change.text:
            yield from _text(change.label, change.text)
        else:
            sides = (
                _value(it.value, it.money) if it else "(not given)" for it in (change.before, change.after)
            )
            yield f"{change.label}: {' → '.join(sides)}"


def _comments(layout: CardLayout) -> Iterator[CardLine]:
    for comment in layout.comments:
        says = (
            "claims" if comment.by == layout.proposal.requester else "asks" if comment.needs_reply else "says"
        )
        yield f"{comment.by} {says}", as_json(comment.text)


def _in_a_line(layout: CardLayout, value: Any) -> str:
    has_money = isinstance(value, dict) and any(row.money for row in layout.rows(value))
    return "; ".join(_pairs(layout, value)) if has_money else as_json(value)


def _fetched(layout: CardLayout) -> Iterator[CardLine]:
    found = layout.inspection
    for name in ("refuse", "summary", "system", "resource", "version"):
        if found.get(name) is not None:
            yield "Refusal" if name == "refuse" else name.capitalize(), str(found[name])
    yield from _listed("Changes", _changes(layout.changes))
    yield from _listed("Facts", _laid_out(layout, found.get("facts") or {}, layout.facts))
    if (records := found.get("records")) is not None:
        both = zip(records if isinstance(records, list) else [records], layout.records, strict=True)
        shown = (_rows(rows) if _have_text(rows) else [_in_a_line(layout, record)] for record, rows in both)
        yield from _listed("Records", (line for lines in shown for line in lines))
    if found.get("reversible") is not None:
        yield "Reversible", "yes" if found["reversible"] else "NO"


def _claimed(layout: CardLayout) -> Iterator[CardLine]:
    proposal = layout.proposal
    yield (
        "Requester",
        proposal.requester + (f", for {proposal.on_behalf_of}" if proposal.on_behalf_of else ""),
    )
    yield "Reason", proposal.reason
    both = zip(proposal.evidence, layout.evidence, strict=True)
    shown = (_rows(it.rows) if _have_text(it.rows) else [_in_a_line(layout, item)] for item, it in both)
    yield from _listed("Evidence", (line for lines in shown for line in lines))
    if proposal.confidence is not None:
        yield "Confidence", str(proposal.confidence)
    if proposal.doubt:
        yield "Doubt", proposal.doubt
    if proposal.kind == "action":
        yield from _options(layout)


def _need(need: Need) -> str:
    stage = f" in stage {need.stage}" if need.stage > 1 else ""
    return f"{need.quorum} of {' or '.join([*need.people, *need.roles])}{stage}"


def _decision(proposal: Proposal) -> Iterator[CardLine]:
    feedback, offer = proposal.feedback, proposal.grant_offer if proposal.status == "pending" else None
    optional = {
        "Policy": proposal.rule,
        "Needs": (", or " if proposal.kind == "question" else ", and ").join(map(_need, proposal.needs)),
        "Grant": offer and f"--grant-for, up to {offer.at_most}, lets {offer.count} more run: {offer.covers}",
        "Passkey": proposal.passkey_required and "required, so it can be approved only in the inbox",
        "Level": proposal.level,
        "Adjustable": ", ".join(f"{name} ({way})" for name, way in proposal.adjustable.items()),
        "Adjusted by": ", ".join(proposal.adjusters),
        "Feedback": feedback and f"{'right' if feedback.right else 'wrong'}, says {feedback.by}",
        "Made from": proposal.parent,
        "Led to": ", ".join(proposal.children),
        "Edited by": ", ".join(proposal.editors),
        "Replaces": proposal.supersedes,
        "Replaced by": proposal.superseded_by,
        "Time left": _time_left(proposal),
        "Result": proposal.result is not None and as_json(proposal.result),
    }
    yield from ((label, str(value)) for label, value in optional.items() if value)
    votes = (
        f"{v.approver}{f' for {v.acting_for}' * bool(v.acting_for)}: {v.decision}"
        + (f" {as_json(v.comment)}" if v.comment else "")
        for v in proposal.votes
    )
    yield from _listed("Votes", votes)
