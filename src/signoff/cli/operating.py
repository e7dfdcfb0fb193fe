"""`signoff migrate`, `signoff doctor` and `signoff channel`."""

import asyncio
import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import click

from signoff.channels import channels_in
from signoff.channels.sample import sample
from signoff.cli import options, render, terminal
from signoff.cli.credentials import open_ledger
from signoff.config.files import CHANNELS, load_config
from signoff.config.live import LiveConfig
from signoff.config.places import DevAccess, config_here, config_or_shop
from signoff.ledger.migrations import REVISIONS
from signoff.model.errors import SetupError, suggest
from signoff.service.channel import Undelivered
from signoff.worker.logs import configure_logs


@click.command()
@options.config_and_state
@click.option(
    "--restored",
    is_flag=True,
    help="Use this after restoring a backup. It pauses everything, and reconciles the ledger with Temporal.",
)
def migrate(config: Path | None, state: Path, restored: bool) -> None:
    """Create the ledger's tables, or update them for this version."""
    with open_ledger(load_config(config_here(config)), state, migrate=True):
        click.echo(f"The ledger has today's format, {REVISIONS[-1]}.")
    if restored:
        from signoff.worker.processes import reconcile_restored

        configure_logs("error")
        counts = asyncio.run(reconcile_restored(config_here(config), state))
        click.echo(
            "Everything is paused."
            + "".join(f" {name.replace('_', ' ').capitalize()}: {n}." for name, n in counts.items())
        )


@click.command()
@options.config_and_state
@options.as_json
def doctor(config: Path | None, state: Path, as_json: bool) -> None:
    """Check the config, the ledger, Temporal and the workers.

    It exits with 1 if any check fails.
    """
    from signoff.worker.doctor import examine

    path = config_here(config)
    with suppress(SetupError):  # unless `signoff dev` runs the example shop here
        path = config_or_shop(config) if DevAccess.load(state).shop else path
    found = asyncio.run(examine(path, state))
    failed = any(finding.level == "failed" for finding in found)
    if as_json:
        click.echo(json.dumps({"ok": not failed, "findings": list(map(asdict, found))}))
    else:
        terminal.show(render.table(["Part", "Result", ""], ([*asdict(each).values()] for each in found), 2))
    raise SystemExit(int(failed))


@click.group()
def channel() -> None:
    """Test mail, Slack, Feishu or a webhook."""


@channel.command("test")
@click.argument("name")
@click.argument("to")
@options.config
def send_sample(name: str, to: str, config: Path | None) -> None:
    """Send a sample message over a channel.

    NAME is mail, slack, feishu or webhook. TO is the name of a person, or of a webhook. It tries once, and
    records nothing.
    """
    live = LiveConfig(config_here(config))
    if CHANNELS in live.config.unset:
        raise live.config.unset[CHANNELS]
    if name not in (channels := channels_in(live)):
        raise SetupError(
            f"{name} is not set up in {live.config.document.path}{suggest(name, channels) or '.'}"
        )
    if to not in (known := live.settings.webhooks if name == "webhook" else live.directory.people):
        raise SetupError(f"There is no {to!r} to send to{suggest(to, known)}")

    async def send() -> None:
        try:
            await channels[name].send(to, sample())
        except Undelivered as failure:
            raise SetupError(f"Not delivered: {failure}") from None
        finally:
            await live.connections.close()

    asyncio.run(send())
    click.echo(f"Sent a sample to {to}, by {name}.")
