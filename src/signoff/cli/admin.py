"""Commands that work on the files and the ledger, whether or not the gate is running."""

from pathlib import Path

import click

from signoff.cli import options
from signoff.model.errors import SetupError, suggest


@click.group()
def key() -> None:
    """Make signing keys, for the Temporal door and the API."""


@key.command("create")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def create_key(file: Path) -> None:
    """Write a new Ed25519 private key to FILE, and print its public key for the config."""
    from signoff.config.keys import write_private
    from signoff.model.envelope import SigningKey

    created = SigningKey()
    try:
        write_private(file, created.pem(), replace=False)
    except OSError as error:
        raise SetupError(f"{file}: {error.strerror}") from None
    click.echo(created.public.public_key)


@key.command("show")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def show_key(file: Path) -> None:
    """Print the public key of the private key in FILE."""
    from signoff.config.keys import read_key

    click.echo(read_key(file).public.public_key)


@click.group()
def channel() -> None:
    """Try mail, Slack, Feishu or a webhook."""


@channel.command("test")
@click.argument("name", type=click.Choice(["mail", "slack", "feishu", "webhook"]))
@click.argument("to")
@options.config
def send_sample(name: str, to: str, config: Path | None) -> None:
    """Send a sample to TO: a person, or a webhook's name. It tries once, and records nothing."""
    import asyncio

    from signoff.channels import Undelivered
    from signoff.channels.configured import channels_in
    from signoff.channels.sample import sample
    from signoff.config.files import CHANNELS
    from signoff.config.live import Live
    from signoff.config.places import config_here

    live = Live(config_here(config))
    if CHANNELS in live.config.unset:
        raise live.config.unset[CHANNELS]
    if name not in (channels := channels_in(live)):
        raise SetupError(f"{name} is not set up in {live.config.document.path}.")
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
