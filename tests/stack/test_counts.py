"""What one proposal costs. docs/reference/performance.md sizes a deployment from these counts."""

from support.counting import cost, counted
from support.stack import Stack


def test_a_proposal_costs_what_the_docs_say(tmp_path, provider):
    with (stack := counted(Stack(tmp_path, provider))).dev:
        approved, allowed = cost(stack, 48_700), cost(stack, 100)
    assert {name: (approved[name], allowed[name]) for name in approved} == {
        "history events": (18, 13),
        "workflow tasks": (3, 2),
        "ordinary activities": (1, 1),
        "ledger transactions": (4, 3),
        "statements in them": (61, 41),
        "ledger events": (6, 4),
    }
