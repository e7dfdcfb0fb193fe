"""Amounts are shown with ISO 4217's exponent, and are read back as they are shown."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signoff.card_layout import CardLayout
from signoff.model.money import Currency, MajorUnits, Money
from signoff.model.values import MAX_NUMBER
from signoff.model.views import Proposal

MONEY = Money(fields={"amount": "currency"})


def currency(code, money=MONEY):
    return money.currency("amount", {"currency": code})


@pytest.mark.parametrize(
    "shown",
    [
        *("487.00 RUB", "487.00 HUF", "487.00 IDR", "487.00 COP", "48.700 IQD", "48.700 KWD"),
        *("48,700 JPY", "48,700 ISK", "4.8700 CLF", "487.00 BGN", "487.00 SLL", "48,700 BYR", "487.00 CNH"),
    ],
)
def test_48700_is_shown_with_the_exponent_of_iso_4217(shown):
    assert currency(shown[-3:].lower()).show(48_700) == shown


@pytest.mark.parametrize("code", ["ZZZ", "XAU", "BEF", "", None, 643])
def test_a_currency_with_no_known_exponent_is_not_guessed(code):
    assert currency(code) is None


def test_an_exponent_is_overridden_only_for_the_currency_that_is_named():
    money = Money(fields={"amount": "currency"}, currency_exponents={"ISK": 2, "BTC": 8})
    shown = [currency(code, money).show(48_700) for code in ("ISK", "BTC", "JPY")]
    assert shown == ["487.00 ISK", "0.00048700 BTC", "48,700 JPY"]


@given(st.integers(-MAX_NUMBER, MAX_NUMBER), st.integers(0, 12))
def test_whatever_is_shown_is_read_back_exactly(minor, exponent):
    one = Currency("ABC", exponent)
    spellings = [MajorUnits(one.number(minor)), one.show(minor), f"{one.show(minor)} ({minor})"]
    assert [one.read(each) for each in spellings] == [minor] * 3


@pytest.mark.parametrize(
    ("code", "typed", "minor"),
    [
        ("RUB", "300", 30_000),
        ("RUB", "1.5", 150),
        ("RUB", " 300.00\u00a0rub ", 30_000),
        ("RUB", "RUB 300.00", 30_000),
        ("RUB", "1 000", 100_000),
        ("RUB", "1\u202f000.50", 100_050),
        ("RUB", "1,000,000", 100_000_000),
        ("RUB", "\u22120.05", -5),
        ("JPY", "1,000", 1_000),
        ("KWD", "1.000", 1_000),
    ],
)
def test_what_has_one_meaning_is_read(code, typed, minor):
    assert currency(code).read(MajorUnits(typed)) == minor


@pytest.mark.parametrize(
    ("code", "typed", "cause"),
    [
        ("RUB", "1.000", "too many decimals"),
        ("JPY", "1.000", "JPY has none"),
        *(("RUB", typed, "comma") for typed in ("1,000", "1,5", "300,00", "1.000,50", "1 000,50", "0,500")),
        ("KWD", "1,000", "comma"),
        ("JPY", "1,5", "comma"),
        ("RUB", "300.00 EUR", "other than RUB"),
        ("RUB", "300.00 RUB (48700)", "disagrees"),
        ("RUB", "9" * 16, "too large"),
        *(
            ("RUB", typed, "not an amount")
            for typed in ("3e2", "30 00", "$3", "1.000.000", "NaN", " ", "\u0663")
        ),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(code, typed, cause):
    with pytest.raises(ValueError, match=cause):
        currency(code).read(MajorUnits(typed))


@pytest.mark.parametrize(
    ("args", "listed"),
    [
        ({"amount": 1_000}, "10.00 RUB"),
        ({"items": [{"amount": 1_000}, {"amount": None}]}, "10.00 RUB"),
        ({"items": [{"amount": 1_000}, {"amount": 9_000_000}]}, "2 amounts"),
        ({"amount": [1_000, 1_000]}, "2 amounts"),
        ({"items": [{"amount": 1_000}, {"amount": 9_000_000, "currency": "ZZZ"}]}, "2 amounts"),
        ({"amount": 1_000, "items": "[masked:abc]"}, "amount: 10.00 RUB"),
        ({}, ""),
    ],
)
def test_one_amount_never_stands_for_several(args, listed):
    proposal = Proposal.model_construct(action="pay", args={"currency": "RUB"} | args)
    assert CardLayout(proposal, {"pay": MONEY}).amount == listed
