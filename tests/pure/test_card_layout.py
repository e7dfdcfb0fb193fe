"""How values are laid out on a card."""

from signoff.card_layout import CardLayout
from signoff.model.masking import Masking
from signoff.model.money import Money
from signoff.model.views import Proposal


def test_a_record_keeps_its_own_currency_and_masking_does_not_hide_a_conflict():
    hide = Masking().covering(["accounts"], "salt", {"accounts": ["IBAN-ONE", "IBAN-TWO"]}).hide
    records = [{"amount": 48_700, "currency": "JPY", "fee": 5, "account": "IBAN-ONE"}]
    shown = {"inspection": hide({"records": records}), "evidence": hide([{"account": "IBAN-TWO"}])}
    facts = CardLayout(
        Proposal.model_construct(action="a", steps=[], args={"currency": "RUB"}, **shown),
        {"a": Money(fields={"amount": "currency", "fee": "EUR"})},
    )
    assert [row.money for row in facts.records[0]] == ["48,700 JPY", None, None, None]
    assert (len(facts.evidence[0].rows[0].fetched), facts.has_masked_facts) == (1, True)
