"""A rule means what CEL says. Only `and`, `or`, `not` and `not in` are rewritten."""

from datetime import UTC, datetime

import pytest
from cel_expr_python import cel
from cel_expr_python.ext import ext_lists
from hypothesis import given, settings
from hypothesis import strategies as st

from signoff.model.directory import Directory
from signoff.model.state import Request
from signoff.policy.compiler import compile_policy
from signoff.policy.explaining import explain
from signoff.policy.expressions import ExpressionError, Scope
from signoff.policy.syntax import conjuncts, one_line, plain_cel

FIELDS = {"and": 1, "or": 2, "not": 3, "a": 4, "keep-me": 5, "a and b": 6, "not in": 7, "x//y": 8, "a.b": 9}
ARGS = {"m": FIELDS, "n": 2, "android": 3, "not_": 4}
SCOPE = Scope({"properties": {name: {} for name in ARGS}}, None)
LIBRARY = cel.NewEnv(variables=dict.fromkeys(ARGS, cel.Type.DYN), extensions=[ext_lists.ExtLists()])

GAPS = st.sampled_from([" ", "  ", "\n", "\t", "\r\n", " // it's not ( `and\n", '//" or\n'])
TEXTS = st.builds(
    lambda prefix, quote, pieces: prefix + quote + "".join(pieces) + quote,
    st.sampled_from(["", "r", "R", "b", "br", "bR"]),
    st.sampled_from(['"', "'", '"""', "'''"]),
    st.lists(
        st.sampled_from([" and ", "or", " not in ", "//", "`", "(", "\\\\x", "\\n", "\xa0"]), max_size=3
    ),
) | st.sampled_from([r'"\" and"', r"'\' not '", '"""a " or\n"" b"""', "'''it's\nnot'''", r'"""\""" or"""'])
NUMBERS = st.one_of(
    st.sampled_from(["1", "-1", "- 1", "--1", "-9223372036854775808", "0x1F", "-0xa", "n", ".n", "android"]),
    st.sampled_from(["not_", "int(1e3)", "int(-.5E+1)", "int(2u)", "m.and", "m . not", "m.//\nor", "m.a"]),
    st.sampled_from([f"m.`{name}`" for name in (*FIELDS, "absent")]),
    st.builds("size({})".format, TEXTS),
)
COMPARISONS = st.one_of(
    st.builds("{0}{3}{1}{3}{2}".format, NUMBERS, st.sampled_from(["<", "==", "!=", ">="]), NUMBERS, GAPS),
    st.builds("{} in [{}, 2]".format, NUMBERS, NUMBERS),
    st.sampled_from([f"has([m][n - 2].`{name}`)" for name in (*FIELDS, "absent")]),
)
AROUND = ["({})", "[{}][0]", "{{'k': {}}}.k", "[1].all(i, {})", "({} ? false : true)", "(n > 1 ? {} : true)"]
PLAIN = st.recursive(
    COMPARISONS,
    lambda inner: st.one_of(
        st.builds("{0}{3}{1}{2}".format, inner, st.sampled_from(["&&", "||"]), inner, GAPS),
        st.builds(str.format, st.sampled_from([*AROUND, "!({})", "{} // not"]).map("{}\n".format), inner),
    ),
    max_leaves=4,
)


def _joined(parts, word, sign, gap):
    return f"{gap}{word}{gap}".join(part[0] for part in parts), f" {sign} ".join(part[1] for part in parts)


def _formulas(operands):
    """Pairs of one condition with the words, and with CEL's signs."""
    negated = st.builds(
        lambda pair, times, gap: (f"not{gap}" * times + pair[0], "!(" * times + pair[1] + ")" * times),
        operands,
        st.integers(0, 2),
        GAPS,
    )
    for word, sign in (("and", "&&"), ("or", "||")):
        parts = st.lists(negated, min_size=1, max_size=2)
        negated = st.builds(_joined, parts, st.just(word), st.just(sign), GAPS)
    return negated


OPERANDS = COMPARISONS.map(lambda text: (text, text)) | st.builds(
    lambda item, gap: (f"{item}{gap}not{gap}in [1, 5]", f"!({item} in [1, 5])"), NUMBERS, GAPS
)
NESTED = st.builds(
    lambda around, pair: tuple(map(around.format, pair)), st.sampled_from(AROUND), _formulas(OPERANDS)
)


def by_signoff(source):
    compiled = SCOPE.compile(source)
    try:
        return compiled.evaluate(SCOPE.bind_names(ARGS, {}))
    except ExpressionError:
        return "error"


def by_the_library(source):
    value = LIBRARY.compile(source, disable_check=True).eval(data=ARGS)
    return "error" if value.type() == cel.Type.ERROR else value.plain_value()


@settings(max_examples=200)
@given(PLAIN)
def test_plain_cel_evaluates_as_the_library_alone_evaluates_it(source):
    assert by_signoff(source) == by_the_library(source)


@settings(max_examples=200)
@given(PLAIN | st.sampled_from(["m.?not.orValue(1)", "m[?'and'].or(m.?or)", "[?m.?and, ?n]", "{?'a': m.?a}"]))
def test_plain_cel_is_unchanged(source):
    assert plain_cel(source) == source


@settings(max_examples=200)
@given(_formulas(OPERANDS | NESTED), st.sampled_from(["", " // not a comment's end"]))
def test_the_words_mean_what_the_signs_mean(pair, ending):
    assert by_signoff(pair[0] + ending) == by_the_library(pair[1])


@given(PLAIN)
def test_an_expression_shown_on_one_line_keeps_its_meaning(source):
    assert by_the_library(one_line(source)) == by_the_library(source)


def test_only_the_words_are_edited():
    assert plain_cel("not  m.?a==1 or\nx not in[ y ] // not") == "!(  m.?a==1) ||\n!(x  in[ y ]) // not"


def test_a_space_pasted_from_a_document_still_separates():
    assert by_signoff("n\xa0>\u20031 and\u3000size('\xa0') == 1") is True


def test_a_field_named_like_a_word_does_not_split_a_condition():
    assert conjuncts("m.and > 1 and m.`x or y` && m.or") == ["m.and > 1 ", " m.`x or y` ", " m.or"]


TYPED = Scope({"properties": {"x-id": {"type": "string"}, "name": {"type": "string"}, "rows": {}}}, None)


@pytest.mark.parametrize(
    "source", ['args.`x-id` == "a"', 'args["""x-id"""] == "a"', "rows.sortBy(name, name.at)[0].at == 1"]
)
def test_the_check_against_the_schema_accepts_valid_cel(source):
    values = TYPED.bind_names({"x-id": "a", "rows": [{"at": 2}, {"at": 1}]}, {})
    assert TYPED.compile(source).evaluate(values) is True


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("args.`x-di` == 'a'", "args has no field 'x-di'"),
        ("args.`x-id` > 1", "can't be used on .string, int."),
        ("name == 'é' and\n  name='b'", "to compare, write =="),
    ],
)
def test_a_mistake_is_found_at_load(source, problem):
    with pytest.raises(ExpressionError, match=problem):
        TYPED.compile(source)


def test_a_limit_keeps_the_key_that_ledgers_already_hold():
    limit = {"count": 1, "per": "1h", "by": "[n,m.a not in [1]] // per order"}
    rule = {"action": "act", "when": "not n>1 and true", "effect": "allow", "limit": limit}
    (compiled,) = compile_policy([rule], {"act": SCOPE}, set()).rules["act"]
    assert compiled.limit.id == "sha256:ee23f68074544338d11f0dbe8e24b4e96e0a90f2626e6e3f409b748458fc5891"
    assert compiled.limit.rule == "sha256:0d5de1818c9fda62b49fc7764a1bd47a397a5825daddae9d8d2c496a2b698071"


def _copies_policy(when):
    scope = Scope({"properties": {"copies": {"type": "array"}, "x-id": {}, "x-pin": {}}}, None)
    rules = [{"action": "act", "when": when, "effect": "deny"}, {"action": "act", "effect": "allow"}]
    return compile_policy(rules, {"act": scope}, set())


REQUEST = Request(action="act", args={"copies": [{"keep-me": 1}], "x-id": 7, "x-pin": 1234}, reason="r")
NOW = datetime(2030, 1, 1, tzinfo=UTC)


def test_a_rule_that_denies_by_a_field_in_backticks_denies():
    policy = _copies_policy("has(copies[size(copies) - 1].`keep-me`)")
    assert policy.judge(REQUEST, "agent", {}, NOW, lambda *_: 0).effect == "deny"


def test_an_explanation_shows_fields_in_backticks_but_no_comment_and_no_secret():
    policy = _copies_policy("args.`x-id` > 1 // or more\n  and args.`x-pin` > 1")
    first, _ = explain(
        policy, REQUEST, "agent", {}, NOW, lambda *_: 0, lambda path: path == "args.x-pin", Directory()
    )
    assert first.why == "`args.`x-id` > 1 and args.`x-pin` > 1` is true, as args.`x-id` is 7"


@pytest.mark.parametrize("kind", ["map", "list", "int", "string", "null_type", "google.protobuf.Timestamp"])
def test_an_explanation_does_not_show_a_type_as_a_variable(kind):
    policy = _copies_policy(f"args.`x-id` > 1 or type(args.`x-id`) == {kind}")
    first, _ = explain(policy, REQUEST, "agent", {}, NOW, lambda *_: 0, lambda _: False, Directory())
    assert first.why.endswith("is true, as args.`x-id` is 7")
