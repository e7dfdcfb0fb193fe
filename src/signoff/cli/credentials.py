"""`signoff token` and `signoff key`."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click

from signoff.cli import options, render, terminal
from signoff.config.files import Config, load_config
from signoff.config.keys import (
    api_signing_key,
    read_key,
    signing_old_tokens,
    state_public_key,
    write_private,
)
from signoff.config.places import SHOP_CONFIG, config_or_shop, make_state
from signoff.ledger import sessions, tokens
from signoff.ledger.reader import Reader
from signoff.ledger.scim_records import ScimRecords
from signoff.ledger.store import Ledger
from signoff.model.directory import Directory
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
@click.option(
    "--expires-in",
    default="90d",
    show_default=True,
    metavar="TIME",
    help="How long the token lasts, such as 30d, or `never`.",
)
@options.config_and_state
def create_token(name: str, expires_in: str, config: Path | None, state: Path) -> None:
    """Print a new token for the person or service NAME.

    Signoff keeps only its hash, so it can't show the token again.
    """
    try:
        lasts = None if expires_in == "never" else parse_duration(expires_in)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--expires-in") from None
    loaded = load_config(path := config_or_shop(config))
    if loaded.settings.scim is None:  # before a ledger or a key is made for nothing
        _owner(name, loaded.settings.directory(()), path)
    with (
        signing_old_tokens(loaded.settings, state) as may_sign,
        open_ledger(loaded, state) as ledger,
        ledger.writing() as writer,
    ):
        key = _signing_key(loaded, state, writer)
        owner = _owner(name, _directory(loaded, state, writer), path)
        tokens.set_signer(writer, key, may_sign_old_tokens=may_sign)
        created = tokens.create(writer, key, owner, lasts)
    click.echo(created)


def _signing_key(loaded: Config, state: Path, reader: Reader) -> SigningKey:
    """A token counts only if the API's key has signed it, so another key would make a useless one."""
    settings, signer = loaded.settings, reader.setting(tokens.SIGNER)
    if settings.signing_key is None:
        known = {key.public_key for key in (state_public_key(state), *settings.api_keys) if key}
        if (signer and signer not in known) or (tokens.await_signing(reader) and not state_public_key(state)):
            raise SetupError(
                f"The API's key is not in {state}. Start the API, and run this with its --state."
            )
        make_state(state)
    return api_signing_key(loaded, state)


def _directory(loaded: Config, state: Path, reader: Reader) -> Directory:
    settings, records = loaded.settings, ScimRecords(loaded.settings.deployment)
    own = None if settings.signing_key else state_public_key(state)
    keys = (*filter(None, [own]), *settings.api_keys)
    if settings.scim:
        records.catch_up(reader, keys)
    return settings.directory(keys, records.by_id.values())


def _owner(name: str, directory: Directory, path: Path) -> str:
    found = {name} if name in directory.services else directory.called(name)
    if len(found) > 1:
        raise SetupError(
            f"{name!r} may mean {' or '.join(sorted(found))}; give the first one's present userName."
        )
    if not found and name in directory.left_at:
        raise SetupError(f"The identity provider has deactivated or deleted {name!r}.")
    if not found:
        where = "the example shop (there is no signoff.yaml here)" if path == SHOP_CONFIG else path
        names = [*directory.people, *directory.services]
        raise SetupError(f"{name!r} is not a person or a service in {where}{suggest(name, names)}")
    return found.pop()


@token.command("list")
@options.config_and_state
@options.as_json
def list_tokens(config: Path | None, state: Path, as_json: bool) -> None:
    """List each token's id, owner and expiry."""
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
    """Revoke one token, or all the tokens of one owner.

    Give a token, its id or an owner's name. An owner's name also ends all their inbox sessions.
    """
    loaded = load_config(config_or_shop(config))
    with open_ledger(loaded, state) as ledger, ledger.writing() as writer:
        directory = _directory(loaded, state, writer)
        names = {_owner(which, directory, config_or_shop(config)) if directory.called(which) else which}
        found = [
            each
            for each in tokens.listed(writer)
            if which == each.id or each.name in names or each.hash == tokens.hash_of(which)
        ]
        for each in found:
            tokens.revoke(writer, each)
        signed_out = sum(sessions.end_all(writer, name) for name in names)
    if not (found or signed_out):
        raise SetupError("No token has that id or owner; see `signoff token list`.")
    if found:
        click.echo(f"Revoked {', '.join(each.id for each in found)}.")
    if signed_out:
        click.echo(f"Signed {which} out of the inbox everywhere.")


@click.group()
def key() -> None:
    """Make signing keys for the API, people and services."""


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
