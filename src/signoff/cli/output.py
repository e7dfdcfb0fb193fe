"""Print a command's result for people, or as JSON for scripts."""

import json
from collections.abc import Callable, Sequence
from typing import TypeVar

import click

from signoff.cli import render, terminal
from signoff.cli.money import money_of
from signoff.client import Gate
from signoff.model.views import Acknowledged, Proposal, ProposalPage, View

V = TypeVar("V", bound=View)

ENDED_WITHOUT_EFFECT = 3
STILL_OPEN = 4


def print_items(
    items: Sequence[V], as_json: bool, headings: str, row: Callable[[V], list[str]], none: str
) -> None:
    if as_json:
        click.echo(json.dumps({"items": [item.model_dump(mode="json") for item in items]}))
    else:
        titles = headings.split(", ")
        terminal.show(render.table(titles, map(row, items), len(titles) - 1) if items else none)


def print_proposal(proposal: Proposal, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(proposal.model_dump(mode="json")))
    else:
        terminal.show(render.line(proposal), wrap=False)


def print_acknowledged(acknowledged: Acknowledged, as_json: bool) -> None:
    print_proposal(acknowledged, as_json)
    if not acknowledged.counted:
        click.echo(
            "Your message is stored, but no worker has counted it yet, and it may still be refused.", err=True
        )
        raise SystemExit(STILL_OPEN)


def print_page(gate: Gate, page: ProposalPage, as_json: bool, none: str) -> None:
    if as_json:
        click.echo(json.dumps(page.model_dump(mode="json")))
    else:
        terminal.show(render.proposals(page.items, money_of(gate)) if page.items else none)
