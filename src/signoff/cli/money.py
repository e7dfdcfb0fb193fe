"""Read and print amounts at the terminal: 30000 is minor units, and "300.00 RUB" is major units."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import click

from signoff.card_layout import CardLayout
from signoff.client import Gate
from signoff.client.scripts import query
from signoff.model.errors import SignoffError, field_path, invalid
from signoff.model.kinds import CALLS_UNDER, calls_in
from signoff.model.money import Money, MoneyList
from signoff.model.text import visible
from signoff.model.values import JsonObject
from signoff.model.views import Proposal


def money_of(gate: Gate) -> dict[str, Money]:
    try:
        return gate._transport.run(query(MoneyList, "v1/money")).actions
    except SignoffError as error:
        if error.code != "not_found":
            raise
        click.echo("This gate is of an earlier release, so any number for money is minor units.", err=True)
        return {}


@contextmanager
def in_minor_units(
    money: Mapping[str, Money], action: str, typed: JsonObject, old: JsonObject
) -> Iterator[JsonObject]:
    """Yield the arguments to send. If the gate then refuses an amount, explain how to write it."""
    advice: dict[str, str] = {}

    def stored(action: str, args: JsonObject, old: JsonObject, *root: str | int) -> JsonObject:
        args, unread = money.get(action, Money()).as_stored(args, old, *root)
        advice.update({field_path(*root, *at): how for at, how in unread.items()})
        return args

    if under := CALLS_UNDER.get(action):
        for index, own_action, args in calls_in(typed, under):
            typed[under][index]["args"] = stored(own_action, args, {}, "args", under, index, "args")
    try:
        yield stored(action, typed, old, "args")
    except SignoffError as error:
        if advice.keys() & error.errors.keys():
            raise invalid({name: advice.get(name, why) for name, why in error.errors.items()}) from None
        raise


def print_amounts(proposal: Proposal, money: Mapping[str, Money]) -> None:
    """Print how the amounts were read. This goes to stderr, so that it doesn't disturb scripts."""
    layout = CardLayout(proposal, money)
    for number, own in enumerate(layout.steps or [layout], 1):
        step = f"Step {number}: " if proposal.steps else ""
        for row in own.rows(own.proposal.args):
            if row.money:
                click.echo(visible(f"{step}{row.path} = {row.money} ({row.value})"), err=True)
