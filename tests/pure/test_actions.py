"""Declaring actions, and normalising their arguments."""

import asyncio
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated
from uuid import UUID, uuid4

import pytest
import rfc8785
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, SecretStr, create_model

from signoff import Action, Call, Inspection, action
from signoff.actions.definition import Outage
from signoff.actions.schemas import by_model, by_schema
from signoff.model.values import canonical, coerce_json, exact, parse
from signoff.policy.shapes import Shape

CALL = Call(
    proposal_id="p",
    action="a",
    args={},
    idempotency_key="p",
    expected_version=None,
    not_after=datetime.now(UTC),
)


class Nothing(BaseModel):
    pass


def test_rich_types_have_one_stored_form():
    class Rich(BaseModel):
        day: date
        price: Decimal
        tags: set[str]
        rate: float = 2.0
        sender: str = Field(alias="from")

    sent = {"day": "2030-01-15", "price": "10.10", "tags": list("fedcba"), "from": "agent"}
    assert by_model(Rich, "args")(sent) == sent | {"tags": list("abcdef"), "rate": 2}


@pytest.mark.parametrize(
    ("kind", "value"),
    [(Annotated[int, AfterValidator(lambda major: major * 100)], 5), (SecretStr, "hunter2")],
)
def test_a_model_that_would_run_other_values_than_it_showed_is_refused(refused, kind, value):
    with refused("invalid_arguments") as caught:
        by_model(create_model("Shifty", field=(kind, ...)), "args")({"field": value})
    assert list(caught.value.errors) == ["args.field"]


def test_a_validator_that_raises_anything_is_a_refusal(refused):
    def breaks(_):
        raise RuntimeError("no database")

    with refused("invalid_arguments"):
        by_model(create_model("Broken", field=(Annotated[int, AfterValidator(breaks)], ...)), "args")(
            {"field": 1}
        )


def test_defaults_are_filled_at_every_depth_and_errors_do_not_repeat_the_value(refused):
    line = {"properties": {"count": {"type": "integer", "default": 1}, "card": {"maxLength": 4}}}
    normalise = by_schema(
        {"$defs": {"line": line}, "properties": {"lines": {"items": {"$ref": "#/$defs/line"}}}}, "args"
    )
    assert normalise({"lines": [{}, {"count": 2}]}) == {"lines": [{"count": 1}, {"count": 2}]}
    with refused("invalid_arguments") as caught:
        normalise({"lines": [{}, {"card": "4111111111111111"}]})
    assert caught.value.detail == "args.lines[1].card: must have at most 4 characters"


def test_unique_items_compares_values_as_json_does(refused):
    normalise = by_schema({"properties": {"ids": {"uniqueItems": True}}}, "args")
    assert normalise({"ids": [1, True, "1", {"a": 1}]})
    with refused("invalid_arguments"):
        normalise({"ids": [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]})


def test_only_made_up_values_count_as_generated():
    class Line(BaseModel):
        id: UUID = Field(default_factory=uuid4)
        tags: list[str] = Field(default_factory=list)
        count: int = 1

    class Cart(BaseModel):
        lines: list[Line]
        at: datetime = Field(default_factory=lambda: datetime.now(UTC))

    sent = {"lines": [{}, {"id": str(uuid4())}]}
    shape = Shape.of(Cart.model_json_schema(mode="serialization"))
    assert list(shape.generated(sent, by_model(Cart, "args")(sent))) == [("lines", 0, "id"), ("at",)]


def test_a_result_with_no_json_form_is_still_a_success():
    def gives_an_odd_result(args: Nothing):
        return {frozenset("a"): (1 / 0 for _ in "a")}

    assert asyncio.run(action(gives_an_odd_result)._definition().execute(CALL)).ending == "succeeded"


def inspected(answer, **options):
    made = Action("a", args=Nothing, **options)
    made.inspect(lambda args: answer)
    return asyncio.run(made._definition().inspection(CALL))


def test_facts_that_do_not_fit_and_an_inspection_too_big_to_show_are_refusals():
    facts = create_model("Facts", age=(int, ...))
    assert inspected(Inspection(facts={"age": 3}), facts=facts).refuse is None
    assert "facts.age" in inspected(Inspection(facts={"age": "3"}), facts=facts).refuse
    assert "larger than 256 KiB" in inspected({"records": ["x" * 300_000]}).refuse


@pytest.mark.parametrize("answer", [None, "fine", {"refuse": False}, {"error": "down"}, {"version": True}])
def test_an_answer_that_is_no_inspection_is_an_outage(answer):
    with pytest.raises(Outage):
        inspected(answer)


def test_a_mistaken_declaration_says_what_to_do():
    def untyped(args):
        pass

    def too_many(args: Nothing, call, more):
        pass

    def fine(args: Nothing):
        pass

    for declare, cause in [
        (lambda: action(untyped), "annotate the first parameter"),
        (lambda: action(too_many), r"must take \(args\) or \(args, call\)"),
        (lambda: action("refund"), "name='refund'"),
        (lambda: action(name="two words")(fine), "two words"),
        (lambda: action(timeout="soon")(fine), "not a duration"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            declare()


_ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(st.characters(), max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(_ANYTHING)
def test_whatever_a_provider_says_has_a_form_that_survives_storage(value):
    kept = coerce_json(value)
    assert repr(exact(kept)) == repr(kept)
    assert canonical(exact(parse(canonical(kept)))) == canonical(kept)


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=4)
KEYS = st.text("aB\n\x7f1\ufb33\U0001f600", max_size=2)


@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6))
@example({"\ufb33": 1, "\U0001f600": 2})
@example(["".join(map(chr, range(256))), "\u2028", (2**53 - 1,), 1e21, 1.0])
@example(["".join(map(chr, range(256))), "\u2028", (2**53 - 1,)])
@example("\ud800")
@example(2**53)
def test_the_canonical_form_is_rfc_8785s(value):
    try:
        wanted = rfc8785.dumps(value)
    except rfc8785.CanonicalizationError:
        with pytest.raises(rfc8785.CanonicalizationError):
            canonical(value)
    else:
        assert canonical(value) == wanted
