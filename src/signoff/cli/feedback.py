"""`signoff review`, `signoff precedents` and `signoff thresholds`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from signoff.cli.options import with_gate
from signoff.cli.output import print_acknowledged, print_items, print_page

if TYPE_CHECKING:
    from signoff.client import Gate
    from signoff.model.views import Precedent, Thresholds


@click.command()
@with_gate
@click.argument("proposal_id", metavar="[ID]", required=False)
@click.option("--right/--wrong", default=None, help="Was the action the right one?")
@click.option("--comment", "-m", help="For the audit trail.")
def review(
    gate: Gate, proposal_id: str | None, right: bool | None, comment: str | None, as_json: bool
) -> None:
    """Say whether an action was right; or list those sampled for you."""
    if (proposal_id is None) != (right is None):
        raise click.UsageError("Give an ID with --right or --wrong; or neither, for the list.")
    if proposal_id is not None and right is not None:
        return print_acknowledged(gate.feedback(proposal_id, right=right, comment=comment), as_json)
    return print_page(gate, gate.reviews(), as_json, "Nothing to review.")


@click.command()
@with_gate
@click.argument("action")
@click.option("--limit", type=int, default=20, show_default=True)
def precedents(gate: Gate, action: str, limit: int, as_json: bool) -> None:
    """List what people decided on an action before."""

    def row(one: Precedent) -> list[str]:
        said = f' "{one.comment}"' if one.comment else ""
        what = one.summary or json.dumps(one.args, ensure_ascii=False)
        return [one.proposal_id, one.decision, ", ".join(one.by), what + said]

    print_items(
        gate.precedents(action, limit=limit), as_json, "ID, Decision, By, What", row, "There are none."
    )


@click.command()
@with_gate
@click.option("--action", help="Only this action.")
@click.option("--requester", metavar="NAME", help="Only this requester.")
@click.option("--reset", is_flag=True, help="Put them back as configured (operators).")
def thresholds(gate: Gate, reset: bool, as_json: bool, **scope: Any) -> None:
    """Show what graded rules have learned."""

    def row(one: Thresholds) -> list[str]:
        levels = (
            f"{level} {value}" + f" (configured {one.configured[level]})" * (value != one.configured[level])
            for level, value in one.present.items()
        )
        return [one.action, one.requester, str(one.samples), str(len(one.moves)), ", ".join(levels)]

    found = gate.reset_thresholds(**scope) if reset else gate.thresholds(**scope)
    print_items(
        found, as_json, "Action, Requester, Samples, Moves, Thresholds", row, "Nothing is learned yet."
    )
