"""`signoff policy explain` and `signoff policy shadow`, which show rulings."""

import asyncio
import json
from pathlib import Path
from typing import Any

import click

from signoff.cli import options, render, terminal
from signoff.cli.money import in_minor_units
from signoff.cli.proposals import arguments, read_value
from signoff.client import Gate
from signoff.config.live import LiveConfig
from signoff.config.places import config_or_shop
from signoff.model.durations import parse_moment
from signoff.model.text import visible
from signoff.model.views import Verdict
from signoff.policy_tools.policies import PolicyFile


@click.command()
@click.argument("action")
@click.argument("pairs", nargs=-1, metavar="[NAME=VALUE]...")
@click.option(
    "--args",
    "whole",
    metavar="JSON",
    help="Give the arguments as one JSON object. @FILE reads it from a file.",
)
@click.option(
    "--facts",
    metavar="JSON",
    help="Use these facts instead of calling `inspect`. @FILE reads them from a file.",
)
@click.option("--requester", metavar="NAME", help="Who proposes it.  [default: the config's first service]")
@click.option(
    "--evidence", multiple=True, help="Evidence for the approver, as text or a JSON object. Repeatable."
)
@click.option("--on-behalf-of", metavar="NAME", help="The person whom the requester acts for.")
@click.option("--confidence", type=float, help="How sure the requester is, from 0 to 1.")
@click.option(
    "--now",
    type=parse_moment,
    metavar="TIME",
    help="Evaluate the policy at this time, such as 2030-07-14T13:00Z.",
)
@click.option(
    "--policy",
    type=click.Path(path_type=Path),
    help="Use this policy file or folder in place of the config's.",
)
@options.config
@options.as_json
def explain(
    pairs: tuple[str, ...],
    whole: str | None,
    facts: str | None,
    evidence: tuple[str, ...],
    as_json: bool,
    **given: Any,
) -> None:
    """Say what the policy would do with a proposal, and why, rule by rule.

    Give ACTION and its arguments as for `signoff propose`. It needs no running gate, and assumes that
    nothing has counted toward any limit yet.
    """
    from signoff.testing._offline import check_offline

    body = {name: given.pop(name) for name in ("action", "on_behalf_of", "confidence")}
    body |= {"reason": "A check."}
    body["evidence"] = [read_value(item) if item.lstrip().startswith("{") else item for item in evidence]
    live = LiveConfig(config_or_shop(given.pop("config")), clock=float)  # it reads the files only once
    live.policy = PolicyFile.load(live, given.pop("policy")).policy
    fetched = None if facts is None else arguments(facts, (), float)
    with in_minor_units(live.money, body["action"], arguments(whole, pairs), {}) as args:
        found = asyncio.run(check_offline(live, body | {"args": args}, fetched, **given))
    if as_json:
        click.echo(json.dumps(found.model_dump(mode="json")))
        return
    click.echo(visible(found.explanation))
    if known := (found.inspection or {}).get("facts"):
        click.echo(visible(f"Facts: {json.dumps(known, ensure_ascii=False)}"))
    rows = [[each.rule, each.effect, each.outcome.replace("_", " "), each.why] for each in found.rules]
    if rows:
        terminal.show("", render.table(["Rule", "Effect", "Outcome", "Why"], rows, 3))


@click.command()
@options.with_gate
@click.option("--limit", type=int, default=50, show_default=True, help="The most differences to list.")
@click.option("--cursor", help="Continue from the cursor that the previous page printed.")
def shadow(gate: Gate, as_json: bool, **paging: Any) -> None:
    """List the proposals on which the shadow policy disagrees.

    It needs a running gate, and the role `operator` or `auditor`.
    """

    def label(verdict: Verdict) -> str:
        effect = f"ask {', '.join(verdict.asks)}" if verdict.asks else verdict.effect
        return f"{effect} ({verdict.rule or 'no rule'})"

    page = gate.shadow(**paging)
    if as_json:
        return click.echo(json.dumps(page.model_dump(mode="json")))
    if page.policy_version is None:
        return click.echo("There is no shadow policy; name one in the config's `shadow_policy`.")
    click.echo(
        f"{page.different} of the {page.compared} proposals that this version has seen would go otherwise."
    )
    rows: list[list[Any]] = []
    for one in page.items:
        change = f"{label(one.live)} → {label(one.shadow)}"
        rows.append([one.proposal.id, one.proposal.action, render.status(one.proposal), change])
    if rows:
        terminal.show("", render.table(["ID", "Action", "Ended as", "Live → shadow"], rows, 3))
    return click.echo(f"There are more: add --cursor {page.next_cursor}") if page.next_cursor else None
