"""Commands that keep the queue moving: absences, feedback and pauses."""

import json
from typing import Any

import click

from signoff.card_layout.words import delegate_warning
from signoff.cli.options import with_gate
from signoff.cli.output import print_acknowledged, print_items, print_page
from signoff.client import Gate
from signoff.model.views import Absence, Grant, Pause, Precedent, Thresholds


@click.command()
@with_gate
@click.option(
    "--from", "starts", metavar="WHEN", help="The first day, or a time with its zone.  [default: now]"
)
@click.option(
    "--until", "ends", metavar="WHEN", help="The last day, such as 2030-07-14, or a time with its zone."
)
@click.option("--delegate", metavar="NAME", help="The person who may decide for you while you are away.")
@click.option("--person", metavar="NAME", help="Record the absence for this person, not for you (operators).")
@click.option("--end", metavar="ID", help="End or cancel the absence with this id.")
def away(gate: Gate, end: str | None, as_json: bool, **absence: Any) -> None:
    """Record, list or end absences.

    With --until, it records that you are away. With no option, it lists the absences.
    """
    if any(absence.values()):
        if end or not absence["ends"]:
            raise click.UsageError("Give --until to add an absence, or only --end to end one.")
        gate.away(**absence)

    def row(one: Absence) -> list[str]:
        return [
            one.id,
            one.person,
            f"{one.starts_at:%Y-%m-%d %H:%M}",
            f"{one.ends_at:%Y-%m-%d %H:%M}",
            one.delegate or "",
        ]

    found = gate.end_absence(end) if end else gate.absences()
    print_items(found, as_json, "ID, Person, From (UTC), Until (UTC), Delegate", row, "Nobody is away.")
    for warning in filter(None, (delegate_warning(each, found) for each in found)):
        click.echo(f"Warning: {warning}", err=True)


@click.command()
@with_gate
@click.argument("proposal_id", metavar="[ID]", required=False)
@click.option("--right/--wrong", default=None, help="Whether the action was the right one.")
@click.option("--comment", "-m", help="A comment for the audit trail.")
def review(
    gate: Gate, proposal_id: str | None, right: bool | None, comment: str | None, as_json: bool
) -> None:
    """Say afterwards whether an action was right.

    With no ID, it lists the sampled actions that wait for your review.
    """
    if (proposal_id is None) != (right is None):
        raise click.UsageError("Give an ID with --right or --wrong; or neither, for the list.")
    if proposal_id is not None and right is not None:
        return print_acknowledged(gate.feedback(proposal_id, right=right, comment=comment), as_json)
    return print_page(gate, gate.reviews(), as_json, "Nothing to review.")


@click.command()
@with_gate
@click.argument("action")
@click.option("--limit", type=int, default=20, show_default=True, help="The most decisions to list.")
def precedents(gate: Gate, action: str, limit: int, as_json: bool) -> None:
    """List people's past decisions on an action."""

    def row(one: Precedent) -> list[str]:
        said = f' "{one.comment}"' if one.comment else ""
        what = one.summary or json.dumps(one.args, ensure_ascii=False)
        return [one.proposal_id, one.decision, ", ".join(one.by), what + said]

    print_items(
        gate.precedents(action, limit=limit), as_json, "ID, Decision, By, What", row, "There are none."
    )


@click.command()
@with_gate
@click.option("--action", help="Show or reset only the thresholds of this action.")
@click.option("--requester", metavar="NAME", help="Show or reset only the thresholds of this requester.")
@click.option("--reset", is_flag=True, help="Reset the thresholds to those in the policy (operators).")
def thresholds(gate: Gate, reset: bool, as_json: bool, **scope: Any) -> None:
    """Show the thresholds that graded rules have learned."""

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


@click.command()
@with_gate
@click.option("--end", metavar="ID", help="End the grant with this id.")
def grants(gate: Gate, end: str | None, as_json: bool) -> None:
    """List the grants in force, or end one.

    A grant lets similar proposals run for a while without another approval. An approver gives one with
    `signoff approve --grant-for`.
    """

    def row(one: Grant) -> list[str]:
        return [
            one.id,
            ", ".join(one.given_by),
            f"{one.expires_at:%m-%d %H:%M}",
            f"{one.used} of {one.count}",
            one.covers,
        ]

    found = gate.end_grant(end) if end else gate.grants()
    print_items(found, as_json, "ID, Given by, Until (UTC), Used, Covers", row, "No grant is in force.")


def _print_pauses(pauses: list[Pause], as_json: bool) -> None:
    def row(one: Pause) -> list[str]:
        since = f"{one.at:%Y-%m-%d %H:%M}"
        return [one.action or "all", one.requester or "all", one.by, since, one.reason or ""]

    if pauses and not as_json:
        click.echo("Paused now:")
    headings = "Action, Requester, Paused by, Since (UTC), Reason"
    print_items(pauses, as_json, headings, row, "Nothing is paused.")


@click.command()
@with_gate
@click.option("--action", help="Pause only this action.")
@click.option("--requester", metavar="NAME", help="Pause only this requester's proposals.")
@click.option("--reason", "-r", help="Why you pause. It is shown on the proposals that the pause holds.")
@click.option("--list", "only_list", is_flag=True, help="Only show the pauses in force.")
def pause(gate: Gate, only_list: bool, as_json: bool, **scope: Any) -> None:
    """Stop actions from starting, even approved ones (operators).

    People can still approve and reject. A proposal expires if the pause holds it past its deadline.
    """
    _print_pauses(gate.pauses() if only_list else gate.pause(**scope), as_json)


@click.command()
@with_gate
@click.option("--action", help="The action that was given to `signoff pause`.")
@click.option("--requester", metavar="NAME", help="The requester that was given to `signoff pause`.")
def resume(gate: Gate, as_json: bool, **scope: Any) -> None:
    """Lift a pause, and show those that remain (operators)."""
    before = gate.pauses()
    left = gate.resume(**scope)
    _print_pauses(left, as_json)
    if left and left == before:
        raise click.ClickException(
            "No pause has that scope. Give --action and --requester as they are listed."
        )
