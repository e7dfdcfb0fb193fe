"""`signoff pause` and `signoff resume`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from signoff.cli.options import with_gate

if TYPE_CHECKING:
    from signoff.client import Gate
    from signoff.model.views import Pause


def _print_pauses(pauses: list[Pause], as_json: bool) -> None:
    from signoff.cli import render

    if as_json:
        click.echo(json.dumps({"items": [pause.model_dump(mode="json") for pause in pauses]}))
    else:
        render.console().print(
            *(["Paused now:", render.pauses(pauses)] if pauses else ["Nothing is paused."])
        )


@click.command()
@with_gate
@click.option("--action", help="Only this action.")
@click.option("--requester", metavar="NAME", help="Only this requester.")
@click.option("--reason", "-r", help="Shown on the proposals that it holds.")
@click.option("--list", "only_list", is_flag=True, help="Only show the pauses in force.")
def pause(gate: Gate, only_list: bool, as_json: bool, **scope: Any) -> None:
    """Hold effects, approved ones too (operators).

    People can still decide. What is held past its deadline expires.
    """
    _print_pauses(gate.pauses() if only_list else gate.pause(**scope), as_json)


@click.command()
@with_gate
@click.option("--action", help="As it was given to `pause`.")
@click.option("--requester", metavar="NAME", help="As it was given to `pause`.")
def resume(gate: Gate, as_json: bool, **scope: Any) -> None:
    """Lift a pause, and show those that remain (operators)."""
    before = gate.pauses()
    left = gate.resume(**scope)
    _print_pauses(left, as_json)
    if left and left == before:
        raise click.ClickException(
            "No pause has that scope. Give --action and --requester as they are listed."
        )
