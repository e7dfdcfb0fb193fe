"""`signoff channel`."""

from pathlib import Path

import click

from signoff.cli import options
from signoff.config.places import config_here
from signoff.model.errors import SetupError, suggest


@click.group()
def channel() -> None:
    """Try mail, Slack, Feishu or a webhook."""


@channel.command("test")
@click.argument("name")
@click.argument("to")
@options.config
def send_sample(name: str, to: str, config: Path | None) -> None:
    """Send a sample by NAME (mail, slack, feishu or webhook) to TO: a person, or a webhook's name.

    It tries once, and records nothing.
    """
    import asyncio

    from signoff.channels import channels_in
    from signoff.channels.sample import sample
    from signoff.config.files import CHANNELS
    from signoff.config.live import LiveConfig
    from signoff.service.channel import Undelivered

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
