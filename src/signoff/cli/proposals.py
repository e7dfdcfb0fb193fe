"""Commands that make, read and decide proposals."""

import json
import secrets
import sys
from collections.abc import Callable
from decimal import Decimal
from time import monotonic
from typing import Any, NoReturn

import click

from signoff.cli import render, terminal
from signoff.cli.argv import path_in
from signoff.cli.money import in_minor_units, money_of, print_amounts
from signoff.cli.options import seconds, with_gate
from signoff.cli.output import (
    ENDED_WITHOUT_EFFECT,
    STILL_OPEN,
    print_acknowledged,
    print_page,
    print_proposal,
)
from signoff.client import Gate, callers
from signoff.client.calls import is_claimable
from signoff.model.callers import NOBODY_WAITS
from signoff.model.errors import SignoffError
from signoff.model.values import parse
from signoff.model.views import Proposal

_GOOD = ("succeeded", "answered", "notified")
_proposal_id = click.argument("proposal_id", metavar="ID")
_comment = click.option(
    "--comment", "-m", help="A comment, which goes into the proposal's explanation and the audit trail."
)
_pairs = click.argument("pairs", nargs=-1, metavar="[NAME=VALUE]...")
_args = click.option(
    "--args",
    "whole",
    metavar="JSON",
    help="Give the arguments as one JSON object. @FILE reads it from a file, and @- from standard input.",
)


def arguments(
    whole: str | None, pairs: tuple[str, ...], parse_float: Callable[[str], Any] = Decimal
) -> dict[str, Any]:
    """Decimals keep their spelling, since 300.00 in a money field must not become the integer 300."""
    text: str | bytes = "{}" if whole is None else whole
    if whole and whole.startswith("@"):
        text = sys.stdin.buffer.read() if whole == "@-" else path_in(whole[1:]).read_bytes()
    # Programs often generate --args, and many write the integer 48700 as 48700.0.
    args = parse(text, lambda number: float(number) if number.endswith(".0") else parse_float(number))
    if not isinstance(args, dict):
        raise click.BadParameter("must be a JSON object", param_hint="--args")
    named = set()
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or name in named:
            raise click.UsageError(f"{pair!r}: give each argument once, as NAME=VALUE.")
        named.add(name)
        args[name] = read_value(value, parse_float)
    return args


def read_value(text: str, parse_float: Callable[[str], Any] = float) -> Any:
    try:
        return parse(text, parse_float)
    except SignoffError:
        if text.lstrip().startswith(("{", "[")):
            raise
        return text


def _was_meant_as_text(value: object, problem: str | None) -> bool:
    return isinstance(value, int | float) and "string" in (problem or "")


def _card(gate: Gate, proposal: Proposal) -> terminal.Block:
    try:
        predecessor = gate.get(proposal.supersedes) if proposal.supersedes else None
    except SignoffError as error:
        if error.code != "not_found":
            raise
        predecessor = None  # It asked other people, so it is not ours to read.
    card = render.card(proposal, money_of(gate), predecessor)
    needs_one = proposal.run_by == "requester" and proposal.status in ("pending", "approved")
    is_left = needs_one and gate._transport.run(callers.state_of(proposal.id)) == "gone"
    return [card, "", terminal.Styled(NOBODY_WAITS, "yellow")] if is_left else card


def _shown_digest(
    gate: Gate, proposal_id: str, verb: str, digest: str | None, yes: bool, as_json: bool
) -> str | None:
    """Show the card, and return the digest to decide on: the given one, or else the card's."""
    try:
        proposal = gate.get(proposal_id)
    except SignoffError as error:
        if digest is None or error.code != "not_found":
            raise
        return digest  # The gate will explain the refusal and audit the attempt.
    terminal.show(_card(gate, proposal), "", stderr=as_json)
    if proposal.digest is None and not proposal.final:
        raise SignoffError(
            "digest_mismatch", "Policy has not judged this proposal yet; there is nothing to decide."
        )
    if digest is None and not yes and proposal.status == "pending":
        click.confirm(f"{verb} exactly this?", abort=True, err=True)
    return (proposal.digest or "") if digest is None else digest


@click.command()
@with_gate
@click.argument("action")
@_pairs
@_args
@click.option("--reason", "-r", required=True, help="Why you propose it. The approver reads this.")
@click.option(
    "--key",
    help="The idempotency key. A repeat with the same key gives the same proposal, so the action "
    "never runs twice.  [default: a new one]",
)
@click.option(
    "--evidence", multiple=True, help="Evidence for the approver, as text or a JSON object. Repeatable."
)
@click.option("--on-behalf-of", metavar="NAME", help="The person that you act for.")
@click.option("--confidence", type=float, help="How sure you are, from 0 to 1.")
@click.option("--doubt", help="Why you are unsure.")
@click.option(
    "--wait",
    is_flag=True,
    help="Wait for the outcome. If you run the action yourself, wait for the approval.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="Like --wait, but stop waiting after this many seconds.",
)
def propose(
    gate: Gate,
    action: str,
    pairs: tuple[str, ...],
    whole: str | None,
    key: str | None,
    evidence: tuple[str, ...],
    wait: bool,
    timeout: float | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Propose an action.

    Give each argument of ACTION as NAME=VALUE. A VALUE that is valid JSON is read as JSON, and any other as
    text: amount=4200 order=A-1 zip='"10001"'. Give money as a whole number of minor units, amount=4200, or
    with its currency, amount="42.00 EUR".

    It exits with 3 if the proposal has ended without its effect, and with 4 if it is still open after a
    wait.
    """
    key, args = secrets.token_hex(12) if key is None else key, arguments(whole, pairs)
    claims = [read_value(item) if item.lstrip().startswith("{") else item for item in evidence]
    try:
        money = money_of(gate)
        with in_minor_units(money, action, args, {}) as args:
            proposal = gate.propose(action, args, key=key, evidence=claims, **rest)
    except SignoffError as error:
        if error.code == "unavailable":
            raise SignoffError(error.code, f"{error.detail} To try again safely, add --key {key}") from None
        if numeric := [
            name for name in args if _was_meant_as_text(args[name], error.errors.get(f"args.{name}"))
        ]:
            hint = f"""; for text, write {numeric[0]}='"{json.dumps(args[numeric[0]])}"'"""
            raise SignoffError(error.code, error.detail + hint, error.errors) from None
        raise
    if not as_json:
        print_amounts(proposal, money)
    if wait or timeout is not None:
        _wait_and_exit(gate, proposal, timeout, as_json)
    print_proposal(proposal, as_json)
    if proposal.final and proposal.status not in _GOOD:
        raise SystemExit(ENDED_WITHOUT_EFFECT)


def _wait_and_exit(gate: Gate, proposal: Proposal, timeout: float | None, as_json: bool) -> NoReturn:
    """If the requester runs the action, its approval ends the wait: nothing else would happen."""
    deadline = None if timeout is None else monotonic() + timeout
    if proposal.superseded_by or not proposal.final:
        click.echo(f"Waiting for {proposal.id} ...", err=True)
        proposal = gate.wait(proposal.id, timeout=timeout, until="approved")
    if not (proposal.final or is_claimable(proposal)):
        proposal = gate.wait(proposal.id, timeout=deadline and max(deadline - monotonic(), 0))
    print_proposal(proposal, as_json)
    is_good = proposal.status in _GOOD or is_claimable(proposal)
    raise SystemExit(0 if is_good else ENDED_WITHOUT_EFFECT if proposal.final else STILL_OPEN)


@click.command()
@with_gate
@_proposal_id
@click.option(
    "--timeout", callback=seconds, metavar="TIME", help="Stop waiting after this long, such as 10m."
)
def wait(gate: Gate, proposal_id: str, timeout: float | None, as_json: bool) -> None:
    """Wait for a proposal's outcome.

    If the requester runs the action itself, the wait ends with the approval. It exits with 3 if the
    proposal has ended without its effect, and with 4 if it is still open.
    """
    _wait_and_exit(gate, gate.get(proposal_id), timeout, as_json)


@click.command("list")
@with_gate
@click.option(
    "--status", help="List only proposals with this status, such as pending. Separate several with commas."
)
@click.option("--action", help="List only proposals of this action.")
@click.option("--limit", type=int, default=50, show_default=True, help="The most proposals to list.")
@click.option("--cursor", help="Continue from the cursor that the previous page printed.")
def list_(gate: Gate, as_json: bool, **filters: Any) -> None:
    """List the proposals that you may read, newest first."""
    page = gate.list(**filters)
    print_page(gate, page, as_json, "No proposals.")
    if page.next_cursor and not as_json:
        click.echo(f"There are more: add --cursor {page.next_cursor}")


@click.command()
@with_gate
@_proposal_id
def show(gate: Gate, proposal_id: str, as_json: bool) -> None:
    """Show a proposal's card and its audit trail."""
    proposal, trail = gate.get(proposal_id), gate.events(proposal_id)
    if as_json:
        events = [event.model_dump(mode="json") for event in trail]
        click.echo(json.dumps(proposal.model_dump(mode="json") | {"events": events}))
    else:
        terminal.show(_card(gate, proposal), "", render.events(trail))


def _deciding(verb: str, help: str) -> click.Command:
    @click.command(verb, help=help)
    @with_gate
    @_proposal_id
    @_comment
    @click.option("--yes", "-y", is_flag=True, help="Don't ask for confirmation.")
    @click.option(
        "--digest", help="Decide only if the proposal has this digest, and don't ask for confirmation."
    )
    def decide(
        gate: Gate,
        proposal_id: str,
        comment: str | None,
        yes: bool,
        digest: str | None,
        as_json: bool,
        **more: str | None,
    ) -> None:
        digest = _shown_digest(gate, proposal_id, verb.capitalize(), digest, yes, as_json)
        print_acknowledged(getattr(gate, verb)(proposal_id, digest=digest, comment=comment, **more), as_json)

    return decide


approve = _deciding("approve", "Show a proposal's card, and approve exactly what it shows.")
approve.params.insert(
    4,
    click.Option(
        ["--grant-for"],
        metavar="TIME",
        help="Also approve similar proposals for this long, such as 30m, if the card offers a grant.",
    ),
)
reject = _deciding("reject", "Show a proposal's card, and reject it.")


@click.command()
@with_gate
@_proposal_id
@click.argument("text")
@click.option(
    "--needs-reply",
    is_flag=True,
    help="Mark the comment as a question for the requester. The proposal stays pending.",
)
def comment(gate: Gate, proposal_id: str, text: str, needs_reply: bool, as_json: bool) -> None:
    """Comment on a proposal, or ask its requester a question.

    A comment never counts as a vote.
    """
    print_acknowledged(gate.comment(proposal_id, text, needs_reply=needs_reply), as_json)


@click.command()
@with_gate
@_proposal_id
@_comment
def retract(gate: Gate, proposal_id: str, comment: str | None, as_json: bool) -> None:
    """Take your approval back, before the action starts."""
    print_acknowledged(gate.retract(proposal_id, comment=comment), as_json)


@click.command()
@with_gate
@_proposal_id
@_pairs
@_comment
def revise(gate: Gate, proposal_id: str, pairs: tuple[str, ...], comment: str | None, as_json: bool) -> None:
    """Replace a proposal with one that has other arguments.

    Arguments that you don't name stay as they are, so you can also use it to propose a stale or expired
    proposal again. The new proposal starts with no votes.

    Give money as a whole number of minor units, amount=4200, or with its currency, amount="42.00 EUR".
    """
    old, money = gate.get(proposal_id), money_of(gate)
    with in_minor_units(money, old.action, old.args | arguments(None, pairs), old.args) as args:
        revised = gate.revise(proposal_id, args, digest=old.digest, comment=comment)
    if revised.counted and not as_json:
        print_amounts(revised, money)
    print_acknowledged(revised, as_json)


@click.command()
@with_gate
@_proposal_id
@_comment
def withdraw(gate: Gate, proposal_id: str, comment: str | None, as_json: bool) -> None:
    """Take back a proposal that has not started to run."""
    print_acknowledged(gate.withdraw(proposal_id, comment=comment), as_json)


@click.command()
@with_gate
@_proposal_id
@click.option(
    "--applied/--not-applied",
    default=None,
    help="Whether the action took effect. One of the two is required.",
)
@click.option("--comment", "-m", required=True, help="How you found out, for the audit trail.")
def settle(gate: Gate, proposal_id: str, applied: bool | None, comment: str, as_json: bool) -> None:
    """Record whether an `unknown` action took effect (operators).

    Find out first from the system that the action calls.
    """
    if applied is None:
        raise click.UsageError("Say --applied or --not-applied.")
    print_acknowledged(gate.settle(proposal_id, applied=applied, comment=comment), as_json)
