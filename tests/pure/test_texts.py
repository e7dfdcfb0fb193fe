"""Texts and diffs, as every kind of card shows them."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signoff.card_layout import CardLayout
from signoff.card_layout.rows import tree
from signoff.card_layout.texts import Text, lines_of
from signoff.inbox import code
from signoff.inbox.display import plain
from signoff.inbox.forms import _with_its_line_breaks
from signoff.inbox.highlighting import Highlighter
from signoff.model.text import readable
from signoff.model.views import Proposal

FILE = "".join(f"line {number} of the file\n" for number in range(1, 201))
PIECES = ["a", "b c", "\n", "\n", "\n", "\r\n", "\r", "\t", "<i>", "'", "def ", "\u202e", "x\ny\nz\n" * 4]
texts = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


def lines(text):
    return [line for stretch in text.stretches for line in stretch.lines]


def layout(args, inspection=None, predecessor=None):
    def proposal(args):
        fields = {"action": "a", "kind": "action", "steps": [], "erased_at": None}
        return Proposal.model_construct(args=args, inspection=inspection, **fields)

    return CardLayout(proposal(args), {}, predecessor and proposal(predecessor))


def test_one_changed_line_is_marked_with_its_context_and_the_rest_is_folded():
    diff = Text(FILE.replace("line 100 of", "line 100 in"), FILE)
    assert list(diff.in_plain_text()) == [
        "      ⋯ 96 unchanged lines folded",
        *(f"   {number} │ line {number} of the file" for number in (97, 98, 99)),
        "- 100 │ line 100 of the file",
        "+ 100 │ line 100 in the file",
        *(f"  {number} │ line {number} of the file" for number in (101, 102, 103)),
        "      ⋯ 97 unchanged lines folded",
    ]
    assert [line.text[slice(*line.marks[0])] for line in lines(diff) if line.marks] == ["of", "in"]


@given(texts, texts)
def test_a_diff_holds_both_texts_and_never_folds_a_change(before, after):
    diff = Text(after, before)
    for text, without in ((before, "+"), (after, "-")):
        wanted = [re.sub(r"\r?\n$", "", line) for line in lines_of(text)]
        assert [line.text for line in lines(diff) if line.sign != without] == wanted
    assert {line.sign for stretch in diff.stretches if stretch.is_folded for line in stretch.lines} <= {" "}
    assert any(line.sign != " " for line in lines(diff)) == (before != after)


@given(texts, texts, st.sampled_from(["python", "sql", "yaml", "html", None]))
def test_highlighting_and_marks_alter_no_character(before, after, language):
    code.HIGHLIGHTER.set(Highlighter())
    drawn = re.sub('<span class="ending">.*?</span>', "", code.draw(diff := Text(after, before, language)))
    shown = [body for _, body in re.findall(r'<(div|ins|del) class="l" data-n="\d+">(.*?)</\1>', drawn)]
    assert [html.unescape(re.sub("<.*?>", "", line)) for line in shown] == [
        line.text.replace("\u202e", "U+202E").replace("\r", "U+000D") for line in lines(diff)
    ]


@pytest.mark.parametrize(
    ("before", "after", "endings"),
    [("a\r\n", "a\n", ["CRLF", "LF"]), ("a\n", "a", ["", "no line break"]), ("a\r\n", "b\r\n", ["", ""])],
)
def test_a_change_that_lies_in_a_line_break_is_named(before, after, endings):
    assert [line.ending for line in lines(Text(after, before))] == endings


@pytest.mark.parametrize("text", ["a\tb", "1\u00a0000\u202f€", "❤️ 👩🏽‍💻 1️⃣", "می\u200cخواهم"])
def test_harmless_characters_raise_no_alarm(text):
    assert (readable(text), "hidden-char" in plain(text)) == (text, False)


@pytest.mark.parametrize(
    "text", ["a\u202eb", "ad\u200dmin", "a\ufe0f", "❤\ufe0f\ufe0f", "a\rb", "a\x1b[2K", "\u3164"]
)
def test_deceptive_characters_are_shown_as_codes(text):
    assert (readable(text) != text, "hidden-char" in plain(text)) == (True, True)


@pytest.mark.parametrize(("old", "new"), [("old_string", "new_string"), ("oldText", "newText")])
def test_an_old_and_a_new_argument_make_one_diff_at_any_depth(old, new):
    path, edit = layout({"path": "app.py", "edits": [{old: "x = 1", new: "x = 2"}]}).arguments
    assert (path.value, edit.text.before, edit.text.value) == ("app.py", "x = 1", "x = 2")
    assert code.language_of(edit.text) == "Python"


def test_the_ends_of_a_range_are_no_diff():
    rows = layout({"created_before": "2024-01-01", "created_after": "2020-01-01"}).arguments
    assert [row.text for row in rows] == [None, None]


def test_a_card_that_can_not_unfold_hides_nothing_that_only_the_requester_calls_unchanged():
    (pair,) = layout({"before": FILE, "after": FILE + "more\n"}).arguments
    assert len(list(pair.text.in_plain_text())) == 201


def test_a_text_that_a_change_shows_is_not_shown_again():
    found = {
        "diff": [{"field": "app.py", "before": FILE, "after": FILE + "more\n"}],
        "records": {"now": FILE},
    }
    card = layout({"content": FILE + "more\n", "other": FILE + "else\n"}, found)
    assert [row.same_as for row in card.arguments] == ["the new text of app.py", None]
    assert card.records[0][0].same_as == "the old text of app.py"


def test_a_revision_lists_what_was_changed_added_and_removed():
    card = layout({"kept": 1, "text": FILE + "x\n", "added": 2}, None, {"kept": 1, "text": FILE, "gone": 3})
    found = [(it.label, bool(it.before), bool(it.after), it.text and it.text.caption) for it in card.revised]
    assert found == [
        ("text", True, True, "0 lines removed, 1 added"),
        ("added", False, True, None),
        ("gone", True, False, None),
    ]


def test_nested_values_are_a_tree_that_loses_no_leaf():
    def shape(branches):
        return {it.label: it.row.value if it.row else shape(it.children) for it in branches}

    args = {"spec": {"ports": [{"port": 80}, {}], "a b": []}, "kind": "Service"}
    assert shape(tree(layout(args).arguments)) == {
        "spec": {"ports": {"#1": {"port": 80}, "#2": {}}, '"a b"': []},
        "kind": "Service",
    }


@pytest.mark.parametrize(
    ("old", "typed", "new"),
    [
        ("a\r\nb\r\n", "a\nx\nb\n", "a\r\nx\r\nb\r\n"),
        ("a\r\nb\nc\r\nd", "a\nb\nc\nd\ne", "a\r\nb\nc\r\nd\r\ne"),
        ("a\r\nb", "a", "a"),
    ],
)
def test_lines_that_an_editor_leaves_keep_their_line_breaks(old, typed, new):
    assert _with_its_line_breaks(typed, old) == new
