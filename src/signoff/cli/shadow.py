"""`signoff policy shadow`: list where the shadow policy differs from the live one."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from signoff.cli import options

if TYPE_CHECKING:
    from signoff.client import Gate
    from signoff.model.views import Verdict


@click.command()
@options.with_gate
@click.option("--limit", type=int, default=50, show_default=True, help="Differences on a page.")
@click.option("--cursor", help="Where the last page ended.")
def shadow(gate: Gate, as_json: bool, **paging: Any) -> None:
    """List where the shadow policy would have ruled otherwise (operators, auditors)."""
    from signoff.cli import render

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
        render.console().print("", render.table(["ID", "Action", "Ended as", "Live → shadow"], rows, 3))
    return click.echo(f"There are more: add --cursor {page.next_cursor}") if page.next_cursor else None
