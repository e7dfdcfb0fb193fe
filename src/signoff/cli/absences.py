"""`signoff away`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from signoff.cli.options import with_gate
from signoff.cli.output import print_items

if TYPE_CHECKING:
    from signoff.client import Gate
    from signoff.model.views import Absence


@click.command()
@with_gate
@click.option(
    "--from", "starts", metavar="WHEN", help="The first day, or a time with its zone.  [default: now]"
)
@click.option(
    "--until", "ends", metavar="WHEN", help="The last day, such as 2030-07-14, or a time with its zone."
)
@click.option("--delegate", metavar="NAME", help="Who may decide for you meanwhile.")
@click.option("--person", metavar="NAME", help="Mark someone else away (operators).")
@click.option("--end", metavar="ID", help="End or cancel an absence.")
def away(gate: Gate, end: str | None, as_json: bool, **absence: Any) -> None:
    """Say when you are away and who covers; or list absences."""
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
