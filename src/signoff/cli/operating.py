"""`signoff migrate` and `signoff doctor`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from signoff.cli import options
from signoff.config.places import config_here, make_state

if TYPE_CHECKING:
    from signoff.config.files import Config
    from signoff.ledger.store import Ledger


@contextmanager
def open_ledger(loaded: Config, state: Path, *, migrate: bool = False) -> Iterator[Ledger]:
    from signoff.ledger.store import Ledger

    if loaded.settings.ledger is None:
        if not state.exists() and sys.stderr.isatty():
            click.echo(f"Starting a new ledger in {state}; it is found only with that --state.", err=True)
        make_state(state)
    with closing(Ledger(loaded.ledger_url(state))) as ledger:
        ledger.prepare(loaded.settings.deployment, migrate=migrate)
        yield ledger


@click.command()
@options.config
@options.state
@click.option(
    "--restored", is_flag=True, help="It was restored from a backup: pause, and reconcile with Temporal."
)
def migrate(config: Path | None, state: Path, restored: bool) -> None:
    """Create the ledger's tables, or bring them up to today's format."""
    import asyncio

    from signoff.config.files import load_config
    from signoff.ledger.migrations import REVISIONS

    with open_ledger(load_config(config_here(config)), state, migrate=True):
        click.echo(f"The ledger has today's format, {REVISIONS[-1]}.")
    if restored:
        from signoff.worker.logs import configure_logs
        from signoff.worker.processes import reconcile_restored

        configure_logs("error")
        counts = asyncio.run(reconcile_restored(config_here(config), state))
        click.echo(
            "Everything is paused."
            + "".join(f" {name.replace('_', ' ').capitalize()}: {n}." for name, n in counts.items())
        )


@click.command()
@options.config
@options.state
@options.as_json
def doctor(config: Path | None, state: Path, as_json: bool) -> None:
    """Check the config, the ledger, Temporal and the workers. Exits with 1 if any has failed."""
    import asyncio

    from signoff.cli import render
    from signoff.worker.doctor import examine

    found = asyncio.run(examine(config_here(config), state))
    failed = any(finding.level == "failed" for finding in found)
    if as_json:
        click.echo(json.dumps({"ok": not failed, "findings": list(map(asdict, found))}))
    else:
        render.console().print(
            render.table(["Part", "Result", ""], ([*asdict(each).values()] for each in found), 2)
        )
    raise SystemExit(int(failed))
