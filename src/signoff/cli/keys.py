"""`signoff key`."""

from pathlib import Path

import click

from signoff.model.errors import SetupError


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
