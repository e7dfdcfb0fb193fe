"""Schemas check what they say."""

import json
import re
from datetime import datetime, time, timedelta
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from typing import Annotated
from uuid import UUID

import pytest
from click.testing import CliRunner
from pydantic import AnyUrl, Field, create_model

from signoff import SignoffError
from signoff.actions.schemas import by_model, by_schema
from signoff.cli import main
from signoff.model.errors import ConfigError

DRAFTS = [
    *(f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 6, 7)),
    "https://json-schema.org/draft/2019-09/schema",
    "https://json-schema.org/draft/2020-12/schema",
    "urn:a-dialect-of-our-own",
]


def errors_of(normalise, value):
    try:
        normalise({"x": value})
    except SignoffError as error:
        return error.errors
    return {}


def errors(part, value, **more):
    return errors_of(by_schema({"properties": {"x": part}, **more}, "args"), value)


@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date-time", "2030-01-15T12:00:00Z", "next tuesday"),
        ("date-time", "2030-01-15T12:00:00+03:00", "2030-01-15T12:00:00"),
        ("uri", "https://example.com/a?b", "no address"),
        ("email", "lead@example.com", "lead@example.com, agent@example.net"),
        ("email", "lead@example.com", "lead@example.com <agent@example.net>"),
        ("idn-email", "é@example.com", "lead <agent@example.net>"),
        ("uuid", str(UUID(int=1)), "1"),
    ],
)
def test_a_format_is_checked_in_every_draft(draft, name, good, bad):
    found = [errors({"format": name}, value, **{"$schema": draft}) for value in (good, bad)]
    assert found == [{}, {"args.x": f"must have the format {name}"}]


ECMA = [
    (r"^ch_[a-z0-9]+$", "ch_1", "ch_1\n"),
    (r"^\d$", "3", "٣"),
    (r"^(?!x)\w\d$", "a3", "é3"),
    (r"^(?=.)[^\W][\D]$", "a٣", "é٣"),
    (r"^.\s$", "a\ufeff", "\r "),
    (r"\bdrop\b", "édrop", "drops"),
    (r"(?=d)\bdrop", "édrop", "adrop"),
    (r"^(?<a>\p{Lu})\k<a>1$", "ЯЯ1", "яя1"),
    (r"^(?=.)[[a&&b+--]+$", "[&,-", "c-"),
    (r"^[^]+\ud83d\ude00[^\ud800-\udfff]$", "\n😀a", "😀a"),
    (r"^\p{L}{1,255}$", "é", "1"),
]
PYTHON = [
    (r"\A(x)?(?P<n>a|b)(?P=n)\Z", "aa", "ab"),
    (r"^a\Z", "a", "a\n"),
    (r"(?i)^rub$", "RUB", "RUR"),
    (r"(?ms)\Aa$.^b\Z", "a\nb", "a\nb\n"),
    (r"^{[\w\-\_\ ]{2}}\:\[a]$", "{-_}:[a]", "{-_-}:[a]"),
    (r"^\\A[\U00000041-\U0000005a]$", r"\AB", r"\Ab"),
]


@pytest.mark.parametrize("draft", [DRAFTS[2], DRAFTS[4]])
@pytest.mark.parametrize(("pattern", "good", "bad"), ECMA + PYTHON)
def test_a_pattern_follows_ecma_262_and_pythons_spellings_still_load(draft, pattern, good, bad):
    found = [errors({"pattern": pattern}, value, **{"$schema": draft}) for value in (good, bad)]
    assert found == [{}, {"args.x": f"must match {pattern}"}]


@pytest.mark.parametrize(
    ("pattern", "good", "bad"), [*ECMA[:4], *PYTHON[1:3], (r"\A(?P<n>[\w\]\-]+)\\d", r"a]-\d", r"é\d")]
)
def test_names_are_matched_as_values_are(pattern, good, bad):
    for part in (
        {"patternProperties": {pattern: {}}, "additionalProperties": False},
        {"propertyNames": {"pattern": pattern}},
    ):
        found = [errors(part, {name: 1}, **{"$schema": DRAFTS[2]}) for name in (good, bad)]
        assert list(map(bool, found)) == [False, True]


def test_two_spellings_of_one_pattern_both_keep_their_checks():
    part = {"patternProperties": {r"\d": {"minimum": 1}, "[0-9]": {"maximum": 2}}}
    assert [list(errors(part, {"7": number})) for number in (0, 1, 3)] == [["args.x.7"], [], ["args.x.7"]]


@pytest.mark.parametrize(
    "pattern", ["(a", r"\q", "(?>a)", "a++", r"\101", "[z-a]", "(?P=n)", "a{,2}", "[^]]", "(?x)a b"]
)
def test_a_pattern_that_cannot_be_read_is_refused_at_its_place(pattern):
    with pytest.raises(ConfigError, match="ECMA 262") as caught:
        errors({"pattern": pattern}, "")
    assert caught.value.at == ("properties", "x", "pattern")


def test_draft_3_is_refused():
    with pytest.raises(ConfigError, match="draft 3 is not supported"):
        errors({}, "", **{"$schema": "http://json-schema.org/draft-03/schema#"})


@pytest.mark.parametrize(
    ("part", "value", "said"),
    [
        ({"pattern": "^(?=.*[0-9])[a-z0-9]+$"}, "1" * 200_000 + "!", "must match"),
        ({"uniqueItems": True}, [{"a": number % 20_000} for number in range(20_001)], "must not repeat"),
        ({"items": {"enum": list("abcdef")}}, [1] * 100_000, "must be one of"),
    ],
    ids=range(3),
)
def test_a_large_value_is_refused_with_its_first_problem(part, value, said):
    (problem,) = errors(part, value).values()
    assert said in problem


@pytest.mark.parametrize("pattern", [r"^(?!\s*$).+", r"\bend\b"])
def test_a_long_text_passes_an_ordinary_pattern(pattern):
    assert errors({"pattern": pattern}, "word " * 40_000 + "end") == {}


@pytest.mark.parametrize("holder", ["items", "unevaluatedItems"])
def test_a_reference_to_a_file_is_not_followed(tmp_path, holder):
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(ConfigError):
        errors({holder: {"$ref": (tmp_path / "other.json").as_uri()}}, [])


def test_an_older_draft_keeps_its_own_keywords():
    part = {"items": [{"minimum": 1, "exclusiveMinimum": True}], "additionalItems": False}
    found = [list(errors(part, value, **{"$schema": DRAFTS[0]})) for value in ([2], [1], [2, 2])]
    assert found == [[], ["args.x[0]"], ["args.x"]]


def test_names_in_a_schema_need_not_be_valid_in_a_uri():
    more = {"$id": "our schema", "$defs": {"é b": {"minimum": 3, "default": 3}}}
    assert errors({"$ref": "#/$defs/é b"}, 1, **more) == {"args.x": "must be at least 3"}


@pytest.mark.parametrize(
    ("part", "value", "found"),
    [
        ({"required": ["a"]}, {}, {"args.x.a": "is required"}),
        ({"additionalProperties": False}, {"a": "secret"}, {"args.x.a": "is not allowed"}),
        ({"properties": {"a": False}}, {"a": "secret"}, {"args.x.a": "is not allowed"}),
        ({"not": {}}, "secret", {"args.x": "must satisfy not: {}"}),
        ({"anyOf": [{"const": 1}]}, "secret", {"args.x": 'must satisfy anyOf: [{"const": 1}]'}),
        ({"unevaluatedItems": False}, ["secret"], {"args.x": "must satisfy unevaluatedItems: false"}),
        (
            {"propertyNames": {"pattern": "^a"}},
            {"secret": 1},
            {"args.x": "has a field whose name must match ^a"},
        ),
    ],
)
def test_an_error_is_in_our_words_and_does_not_repeat_the_value(part, value, found):
    assert errors(part, value) == found


def test_a_default_that_lacks_its_format_is_the_only_such_value_that_passes():
    normalise = by_schema({"properties": {"x": {"format": "uri", "default": ""}}}, "args")
    assert normalise({}) == {"x": ""}
    assert list(errors_of(normalise, "no address")) == ["args.x"]


def test_a_default_below_a_pattern_of_names_must_fit_its_schema():
    with pytest.raises(ConfigError, match="does not fit its own schema"):
        errors({"patternProperties": {r"\d": {"minimum": 1, "default": 0}}}, {})


def model(kind):
    return by_model(create_model("Args", x=kind), "args")


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        (Field(json_schema_extra={"format": "date-time"}), "2030-01-15T12:00:00Z", "next tuesday"),
        (Field(json_schema_extra={"format": "email"}), "a@example.com", "a@example.com, b@example.com"),
        (Field(json_schema_extra={"pattern": "^a$"}), "a", "b"),
    ],
)
def test_a_model_checks_what_its_fields_claim_in_json_schema_extra(field, good, bad):
    normalise = model(list[create_model("Item", y=(str | None, field))])
    found = [list(errors_of(normalise, [{"y": value}])) for value in (good, None, bad)]
    assert found == [[], [], ["args.x[0].y"]]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (datetime, "2030-01-15T12:00:00"),
        (time, "12:00:00"),
        (timedelta, "-PT0.5S"),
        (Decimal, "1E+3"),
        (AnyUrl, "https://example.com/a"),
        (Path, "a b"),
        (re.Pattern, "(?P<n>a)"),
        (Annotated[str, Field(pattern=r"^\w+$")], "Привет"),
        (Annotated[StrEnum("Kind", ["a"]), Field(json_schema_extra={"pattern": "^a$"})], "a"),
        (Annotated[str, Field(pattern=re.compile("^a$", re.IGNORECASE))], "A"),
        (Annotated[str, Field(pattern="^[[:alpha:]]$")], "b"),
        (Annotated[str, Field(default="", json_schema_extra={"format": "uri"})], ""),
    ],
)
def test_what_pydantic_parses_itself_is_left_to_it(kind, value):
    assert errors_of(model(kind), value) == {}


def check_strictly(folder, name):
    actions = {"pay": {"args": {"properties": {"x": {"format": name}}}}}
    (folder / "signoff.yaml").write_text(json.dumps({"policy": "policy.yaml", "actions": actions}))
    (folder / "policy.yaml").write_text("- {action: pay, effect: deny}")
    return CliRunner().invoke(
        main, ["policy", "check", "--strict", "--json", "--config", str(folder / "signoff.yaml")]
    )


@pytest.mark.parametrize(("name", "meant"), [("datetime", "date-time"), ("emial", "email"), ("UUID", "uuid")])
def test_policy_check_warns_of_a_misspelt_format(tmp_path, name, meant):
    problem = f"{name!r} is not checked, so any value passes; did you mean {meant!r}?"
    assert json.loads(check_strictly(tmp_path, name).stdout)["warnings"] == [
        {"kind": "misspelt_format", "message": f"action pay: args.properties.x.format: {problem}"}
    ]


@pytest.mark.parametrize(
    "name",
    [
        *("int32", "int64", "float", "double", "byte", "binary", "password"),
        *("unix-time", "decimal", "currency", "uuid4", "name-email", "ipv4network", "date-time"),
    ],
)
def test_a_strict_check_passes_a_deliberate_format(tmp_path, name):
    assert check_strictly(tmp_path, name).exit_code == 0
