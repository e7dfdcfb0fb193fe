"""Draw code and diffs. A text may have many thousands of lines, which a template would draw too slowly."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from html import escape

from markupsafe import Markup

from signoff.card_layout.texts import Line, Text
from signoff.inbox.display import marked_up
from signoff.inbox.highlighting import Highlighter, Span, lexer_for

HIGHLIGHTER: ContextVar[Highlighter] = ContextVar("highlighter")  # while a page is rendered
_TAGS = {" ": "div", "-": "del", "+": "ins"}
_CHUNK_LINES = 200  # the browser lays out only the chunks that are on the screen


def is_code(text: Text) -> bool:
    """Anything else is prose, such as a mail."""
    is_indented = any(mark in text.value for mark in ("\n ", "\t")) or text.value.startswith("#!")
    return text.before is not None or bool(text.language or text.file_name) or is_indented


def language_of(text: Text) -> str:
    lexer = lexer_for(text)
    return lexer.name if lexer and "text" not in lexer.aliases else ""


def draw(text: Text) -> Markup:
    shown = [line for stretch in text.stretches if not stretch.is_folded for line in stretch.lines]

    def spans(source: str, *, removed: bool) -> list[list[Span]]:
        last = max((line.number for line in shown if (line.sign == "-") is removed), default=0)
        return HIGHLIGHTER.get().spans(lexer, source, last) if last and (lexer := lexer_for(text)) else []

    new, old = spans(text.value, removed=False), spans(text.before or "", removed=True)
    parts = []
    for stretch in text.stretches:
        lines = [
            _line(line, [] if stretch.is_folded else old if line.sign == "-" else new)
            for line in stretch.lines
        ]
        chunks = ("".join(lines[at : at + _CHUNK_LINES]) for at in range(0, len(lines), _CHUNK_LINES))
        html = "".join(
            f'<div class="{"chunk" if len(lines) > _CHUNK_LINES else ""}">{chunk}</div>' for chunk in chunks
        )
        parts.append(
            f"<details><summary>{stretch.caption}</summary>{html}</details>" if stretch.is_folded else html
        )
    return Markup("".join(parts))


def _line(line: Line, spans_by_line: Sequence[list[Span]]) -> str:
    spans = spans_by_line[line.number - 1] if line.number <= len(spans_by_line) else []
    ending, tag = f'<span class="ending">{line.ending}</span>' if line.ending else "", _TAGS[line.sign]
    is_plain = not (spans or line.marks) and line.text.isascii() and line.text.isprintable()
    html = escape(line.text) if is_plain else "".join(_pieces(line, spans))
    return f'<{tag} class="l" data-n="{line.number}">{html}{ending}</{tag}>'


def _pieces(line: Line, spans: list[Span]) -> Iterator[str]:
    marks, length = [(start, end, "changed") for start, end in line.marks], len(line.text)
    cuts = sorted({0, length, *(min(at, length) for each in (*spans, *marks) for at in each[:2])})
    for start, piece in zip(cuts, marked_up(line.text, cuts), strict=False):
        piece = f'<span class="{name}">{piece}</span>' if (name := _class_at(spans, start)) else piece
        yield f"<mark>{piece}</mark>" if _class_at(marks, start) else piece


def _class_at(spans: list[Span], at: int) -> str:
    index = bisect_right(spans, at, key=lambda span: span[0]) - 1
    return spans[index][2] if index >= 0 and at < spans[index][1] else ""
