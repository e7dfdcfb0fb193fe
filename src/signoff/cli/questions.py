"""Commands that ask and answer questions."""

import secrets
from typing import Any

import click

from signoff.cli.options import with_gate
from signoff.cli.output import ENDED_WITHOUT_EFFECT, print_acknowledged, print_proposal
from signoff.client import Gate


@click.command()
@with_gate
@click.argument("question")
@click.option("--role", required=True, help="The role whose holders are asked.")
@click.option("--reason", "-r", required=True, help="Why you can't decide it yourself.")
@click.option("--option", "options", multiple=True, help="An answer that they can choose. Repeatable.")
@click.option("--suggestion", help="The answer that you would give.")
@click.option(
    "--key",
    help="The idempotency key. A repeat with the same key gives the same question.  [default: a new one]",
)
@click.option("--wait", is_flag=True, help="Wait for the answer.")
def ask(gate: Gate, key: str | None, wait: bool, as_json: bool, **given: Any) -> None:
    """Ask the holders of a role to decide something.

    It exits with 3 if the question has ended without an answer.
    """
    asked = gate.ask(key=secrets.token_hex(12) if key is None else key, **given)
    if wait and not asked.final:
        click.echo(f"Waiting for {asked.id} ...", err=True)
        asked = gate.question(asked.id, timeout=None)
    print_proposal(asked, as_json)
    if asked.final and asked.status != "answered":
        raise SystemExit(ENDED_WITHOUT_EFFECT)


@click.command()
@with_gate
@click.argument("question_id", metavar="ID")
@click.argument("option", required=False)
@click.option("--text", "-m", help="The answer in your own words, or a remark on the option.")
def answer(gate: Gate, question_id: str, option: str | None, text: str | None, as_json: bool) -> None:
    """Answer a question.

    OPTION is one of those that `signoff show ID` lists, or retry, skip or cancel.
    """
    print_acknowledged(gate.answer(question_id, option=option, text=text), as_json)
