"""`signoff token` and `signoff key`."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click

from signoff.cli import options, render, terminal
from signoff.config.files import Config, load_config
from signoff.config.keys import read_key, write_private
from signoff.config.places import SHOP_CONFIG, config_or_shop, make_state
from signoff.ledger import sessions, tokens
from signoff.ledger.store import Ledger
from signoff.model.durations import parse_duration
from signoff.model.envelope import SigningKey
from signoff.model.errors import SetupError, suggest


@contextmanager
def open_ledger(loaded: Config, state: Path, *, migrate: bool = False) -> Iterator[Ledger]:
    if loaded.settings.ledger is None:
        if not state.exists() and sys.stderr.isatty():
            click.echo(f"Starting a new ledger in {state}; it is found only with that --state.", err=True)
        make_state(state)
    with closing(Ledger(loaded.ledger_url(state))) as ledger:
        ledger.prepare(loaded.settings.deployment, migrate=migrate)
        yield ledger


@click.group()
def token() -> None:
    """Make, list and revoke tokens for the HTTP API."""


@token.command("create")
@click.argument("name")
@click.option("--expires-in", default="90d", show_default=True, metavar="TIME", help="Or `never`.")
@options.config_and_state
def create_token(name: str, expires_in: str, config: Path | None, state: Path) -> None:
    """Print a new token for a person or a service. Only its hash is kept."""
    try:
        lasts = None if expires_in == "never" else parse_duration(expires_in)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--expires-in") from None
    loaded = load_config(path := config_or_shop(config))
    if name not in (names := [*loaded.settings.people, *loaded.settings.services]):
        where = "the example shop (there is no signoff.yaml here)" if path == SHOP_CONFIG else path
        raise SetupError(f"{name!r} is not a person or a service in {where}{suggest(name, names)}")
    with open_ledger(loaded, state) as ledger, ledger.writing() as writer:
        created = tokens.create(writer, name, lasts)
    click.echo(created)


@token.command("list")
@options.config_and_state
@options.as_json
def list_tokens(config: Path | None, state: Path, as_json: bool) -> None:
    """List tokens by their ids."""
    with open_ledger(load_config(config_or_shop(config)), state) as ledger, ledger.reading() as reader:
        found = tokens.listed(reader)
    if as_json:
        items = [
            {"id": it.id, "name": it.name, "created_at": it.created_at, "expires_at": it.expires_at}
            for it in found
        ]
        return click.echo(json.dumps({"items": items}, default=lambda moment: moment.isoformat()))
    rows = [
        [
            it.id,
            it.name,
            f"{it.created_at:%Y-%m-%d}",
            f"{it.expires_at:%Y-%m-%d %H:%M}" if it.expires_at else "never",
        ]
        for it in found
    ]
    return terminal.show(
        render.table(["ID", "Owner", "Made", "Expires (UTC)"], rows, 1) if rows else "No tokens."
    )


@token.command("revoke")
@click.argument("which", metavar="ID_OR_OWNER")
@options.config_and_state
def revoke_token(which: str, config: Path | None, state: Path) -> None:
    """End a token, given itself or its id, or all of an owner's. Their inbox sessions end too."""
    with open_ledger(load_config(config_or_shop(config)), state) as ledger, ledger.writing() as writer:
        found = [
            each
            for each in tokens.listed(writer)
            if which in (each.id, each.name) or each.hash == tokens.hash_of(which)
        ]
        for each in found:
            tokens.revoke(writer, each)
        signed_out = sessions.end_all(writer, which)
    if not (found or signed_out):
        raise SetupError("No token has that id or owner; see `signoff token list`.")
    if found:
        click.echo(f"Revoked {', '.join(each.id for each in found)}.")
    if signed_out:
        click.echo(f"Signed {which} out of the inbox everywhere.")


@click.group()
def key() -> None:
    """Make signing keys, for the Temporal door and the API."""


@key.command("create")
@click.argument("file", type=options.FILE)
def create_key(file: Path) -> None:
    """Write a new Ed25519 private key to FILE, and print its public key for the config."""
    created = SigningKey()
    try:
        write_private(file, created.pem(), replace=False)
    except OSError as error:
        raise SetupError(f"{file}: {error.strerror}") from None
    click.echo(created.public.public_key)


@key.command("show")
@click.argument("file", type=options.FILE)
def show_key(file: Path) -> None:
    """Print the public key of the private key in FILE."""
    click.echo(read_key(file).public.public_key)
