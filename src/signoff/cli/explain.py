"""`signoff policy explain`: say why a policy rules as it does on one proposal."""

import json
from pathlib import Path
from typing import Any

import click

from signoff.cli import options
from signoff.cli.proposals import arguments, read_value


@click.command()
@click.argument("action")
@click.argument("pairs", nargs=-1, metavar="[NAME=VALUE]...")
@click.option("--args", "whole", metavar="JSON", help="The arguments as one object; @FILE reads it.")
@click.option("--facts", metavar="JSON", help="Use these, in place of calling `inspect`; @FILE reads it.")
@click.option("--requester", metavar="NAME", help="[default: the config's first service]")
@click.option("--evidence", multiple=True, help="Text, or a JSON object. May be repeated.")
@click.option("--on-behalf-of", metavar="NAME")
@click.option("--confidence", type=float, help="From 0 to 1.")
@click.option("--now", metavar="TIME", help="Such as 2030-07-14T13:00Z.")
@click.option("--policy", type=click.Path(dir_okay=False, path_type=Path), help="In place of the config's.")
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

    It needs no running gate, and takes every limit to be unused.
    """
    import asyncio

    from signoff.cli import render
    from signoff.cli.money import in_minor_units
    from signoff.config.live import LiveConfig
    from signoff.config.places import config_or_shop
    from signoff.model.text import visible
    from signoff.testing._offline import check_offline

    body = {name: given.pop(name) for name in ("action", "on_behalf_of", "confidence")}
    body |= {"reason": "A check."}
    body["evidence"] = [read_value(item) if item.lstrip().startswith("{") else item for item in evidence]
    live = LiveConfig(config_or_shop(given.pop("config")), clock=float)  # it reads the files only once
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
        render.console().print("", render.table(["Rule", "Effect", "Outcome", "Why"], rows, 3))
