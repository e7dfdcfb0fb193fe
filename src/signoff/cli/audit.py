"""`signoff audit`: prove, export and erase what the ledger holds, whether or not the gate is running."""

import io
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TextIO

import click

from signoff.audit import checkpoints, erasing, receipts
from signoff.audit.documents import Unproven, api_public_keys, signing_key
from signoff.audit.export import records, write_csv, write_lines
from signoff.cli import options
from signoff.config.files import Config, load_config
from signoff.config.places import config_or_shop
from signoff.ledger.erasure import scrub
from signoff.ledger.store import Ledger
from signoff.ledger.verify import require_todays_format
from signoff.ledger.verify import verify as verify_ledger
from signoff.model.directory import Key
from signoff.model.durations import parse_duration
from signoff.model.errors import SetupError
from signoff.model.text import visible

_SHORTEST_MENTION = 3


class _Parsed(click.ParamType[Any]):
    def __init__(self, name: str, read: Callable[[str], object], wanted: str) -> None:
        self.name, self._read, self._wanted = name, read, wanted

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._read(value)
        except (ValueError, OverflowError):
            self.fail(f"{value!r} is not {self._wanted}", param, ctx)


def _moment(text: str) -> datetime:
    given = datetime.fromisoformat(text)
    return given.astimezone(UTC) if given.tzinfo else given.replace(tzinfo=UTC)


_TIME = _Parsed("time", _moment, "a date or a time, such as 2030-01-31 or 2030-01-31T09:00+03:00")
_AGE = _Parsed("duration", parse_duration, "a duration of at most 3660d, such as 90d")
_PUBLIC_KEY = _Parsed(
    "key", lambda text: Key(public_key=text).public_key, "a public key, as `signoff key show` prints it"
)
_key = click.option(
    "--key", type=options.FILE, help="The private key to sign with.  [default: the API's key]"
)
_erasers = click.option(
    "--erasure-key",
    "erasers",
    type=_PUBLIC_KEY,
    multiple=True,
    help="Also accept erasures that were signed with this public key. Repeatable.",
)
_output = click.option(
    "-o",
    "--output",
    type=options.FILE,
    help="Write to this file, which must not exist yet.  [default: standard output]",
)


@contextmanager
def _open_ledger(config: Path | None, state: Path) -> Iterator[tuple[Config, Ledger]]:
    loaded = load_config(config_or_shop(config))
    with closing(Ledger(loaded.existing_ledger_url(state))) as ledger:
        with ledger.reading() as reader:
            require_todays_format(reader)
        yield loaded, ledger


@contextmanager
def _open_output(output: Path | None) -> Iterator[TextIO]:
    """An existing file is never replaced, as it may be the only checkpoint. A failed write leaves no file."""
    if output is None:
        out = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8", newline="")
        try:
            yield out
        finally:
            out.detach()
        return
    file = output.open("x", encoding="utf-8", newline="")
    try:
        with file:
            yield file
    except BaseException:
        output.unlink()
        raise


@click.group()
def audit() -> None:
    """Check, export and erase what the ledger holds."""


@audit.command()
@click.option(
    "--checkpoint",
    "files",
    type=options.FILE,
    multiple=True,
    help="Also check the ledger against this checkpoint. Repeatable.",
)
@click.option(
    "--public-key",
    "keys",
    type=_PUBLIC_KEY,
    multiple=True,
    help="Accept only checkpoints that were signed with this key. Erasures that it signed are "
    "accepted too. Repeatable.  [default: the API's keys]",
)
@_erasers
@options.config_and_state
@options.as_json
def verify(
    files: tuple[Path, ...],
    keys: tuple[str, ...],
    erasers: tuple[str, ...],
    config: Path | None,
    state: Path,
    as_json: bool,
) -> None:
    """Check that nothing in the ledger has been altered.

    It checks every hash chain and signature, and compares each proposal with its events. It exits with 1 if
    it finds a fault.
    """
    given = {str(file): file.read_bytes() for file in files}
    with _open_ledger(config, state) as (loaded, ledger), ledger.reading() as reader:
        known = api_public_keys(loaded, state)
        found = verify_ledger(reader, {*known, *keys, *erasers})
        usable, unusable = checkpoints.read_all(given, keys or known)
        found.findings += checkpoints.findings(reader, usable)
    unproven = "is NOT proven: its chains hold, but a checkpoint could not be used"
    verdict = "is NOT intact" if found.findings else unproven if unusable else "is intact"
    found.findings += unusable
    if as_json:
        click.echo(json.dumps({"intact": not found.findings, **asdict(found), "checkpoints": len(given)}))
    else:
        summary = f"The ledger {verdict}. Proposals: {found.proposals}. Events: {found.events}."
        summary += f" Erased: {found.erased}." * bool(found.erased)
        summary += f" Checkpoints: {len(given)}." * bool(given)
        click.echo("\n".join([*map(visible, found.findings), summary]))
    if found.findings:
        raise SystemExit(1)


@audit.command()
@_output
@_key
@_erasers
@click.option("--no-verify", is_flag=True, help="Sign the stored hashes without checking the ledger first.")
@options.config_and_state
def checkpoint(
    output: Path | None,
    key: Path | None,
    erasers: tuple[str, ...],
    no_verify: bool,
    config: Path | None,
    state: Path,
) -> None:
    """Sign a hash of all events so far.

    Keep the checkpoint away from the ledger. With it, `signoff audit verify` can tell whether those events
    were changed or removed later.
    """
    with (
        _open_ledger(config, state) as (loaded, ledger),
        _open_output(output) as out,
        ledger.reading() as reader,
    ):
        reader.place_events()
        signer = signing_key(loaded, state, key)
        trusted = {*api_public_keys(loaded, state), signer.public.public_key, *erasers}
        if not no_verify and (findings := verify_ledger(reader, trusted).findings):
            raise SetupError(f"Nothing was signed, because the ledger is not intact: {findings[0]}")
        out.write(checkpoints.make(reader, signer, ledger.now()))


@audit.command()
@_output
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "csv"]),
    help="The format to write.  [default: csv if --output ends in .csv, else jsonl]",
)
@click.option(
    "--since", type=_TIME, help="Export only events from this time on. A time with no offset is UTC."
)
@click.option("--until", type=_TIME, help="Export only events before this time.")
@click.option("--proposal", metavar="ID", help="Export only this proposal's events.")
@options.config_and_state
def export(
    output: Path | None,
    form: str | None,
    since: datetime | None,
    until: datetime | None,
    proposal: str | None,
    config: Path | None,
    state: Path,
) -> None:
    """Write the audit trail as JSON Lines or CSV, with sensitive values masked."""
    if since and until and until <= since:
        raise click.UsageError("--until must be later than --since.")
    is_csv = form == "csv" or (form is None and output is not None and output.suffix.lower() == ".csv")
    with _open_ledger(config, state) as (_, ledger), _open_output(output) as out:
        with ledger.reading() as reader:
            if proposal is not None and reader.find(proposal) is None:
                raise SetupError(f"There is no proposal {proposal!r} in this ledger.")
        found = records(ledger, since=since, until=until, proposal_id=proposal)
        (write_csv if is_csv else write_lines)(found, out)


@audit.command()
@click.argument("proposal_id", metavar="ID")
@_output
@_key
@options.config_and_state
def receipt(
    proposal_id: str, output: Path | None, key: Path | None, config: Path | None, state: Path
) -> None:
    """Write a signed receipt for one proposal.

    `signoff audit verify-receipt` can check it without the ledger.
    """
    with _open_ledger(config, state) as (loaded, ledger), _open_output(output) as out:
        with ledger.reading() as reader:
            made = receipts.make(reader, proposal_id, signing_key(loaded, state, key), ledger.now())
        out.write(made)


@audit.command("verify-receipt")
@click.argument("file", type=options.FILE)
@click.option(
    "--public-key",
    "keys",
    type=_PUBLIC_KEY,
    multiple=True,
    required=True,
    help="Trust this key as the API's: it may issue receipts and sign for anyone. Repeatable.",
)
@click.option(
    "--own-key",
    "own_keys",
    type=(str, _PUBLIC_KEY),
    metavar="NAME KEY",
    multiple=True,
    help="Trust KEY only for messages that NAME signed and sent through Temporal. Repeatable.",
)
@click.option(
    "--passkey",
    "passkeys",
    type=(str, str),
    metavar="NAME KEY",
    multiple=True,
    help="Trust this passkey of NAME. KEY is its `public_key` in the config. If you give any, only "
    "those count. Repeatable.",
)
@options.as_json
def verify_receipt(
    file: Path,
    keys: tuple[str, ...],
    own_keys: tuple[tuple[str, str], ...],
    passkeys: tuple[tuple[str, str], ...],
    as_json: bool,
) -> None:
    """Check the receipt in FILE, using only public keys.

    It needs no config, ledger or network, and exits with 1 if the receipt is not valid.
    """
    try:
        found = receipts.check(
            file.read_bytes(), receipts.Trust(keys, {key: name for name, key in own_keys}, passkeys)
        )
    except Unproven as flaw:
        said = json.dumps({"valid": False, "finding": str(flaw)})
        click.echo(said if as_json else visible(f"The receipt is NOT valid: {flaw}."))
        raise SystemExit(1) from None
    if as_json:
        click.echo(
            json.dumps({"valid": True, **{name: found[name] for name in ("deployment", "at", "proposal")}})
        )
    else:
        click.echo("\n".join(map(visible, ["The receipt is valid.", *receipts.summary(found)])))
        if not passkeys and b'"passkey"' in file.read_bytes():
            click.echo("Any passkey was accepted. To check whose it is, give --passkey.", err=True)


@audit.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option(
    "--mentioning",
    metavar="TEXT",
    help="Erase the proposals that contain this text anywhere, in upper or lower case.",
)
@click.option(
    "--older-than", type=_AGE, help="Erase the proposals that ended at least this long ago, such as 90d."
)
@click.option(
    "--ticket",
    metavar="TEXT",
    help="Your reference for the erasure request. It is recorded, and can never be erased.",
)
@click.option("--dry-run", is_flag=True, help="Only show what would be erased.")
@click.option("--yes", is_flag=True, help="Don't ask for confirmation.")
@_key
@options.config_and_state
def erase(
    ids: tuple[str, ...],
    mentioning: str | None,
    older_than: timedelta | None,
    ticket: str | None,
    dry_run: bool,
    yes: bool,
    key: Path | None,
    config: Path | None,
    state: Path,
) -> None:
    """Erase the personal data of finished proposals.

    Choose them by ID, with --mentioning or with --older-than. Proposals that copy their text are erased
    too.
    """
    if [bool(ids), mentioning is not None, older_than is not None].count(True) != 1:
        raise click.UsageError("Give one of: ids, --mentioning, --older-than.")
    if mentioning is not None and len(mentioning.strip()) < _SHORTEST_MENTION:
        raise click.UsageError(f"--mentioning needs at least {_SHORTEST_MENTION} characters.")
    if ticket is not None and not (ticket.isprintable() and len(ticket) <= 128):
        raise click.UsageError("--ticket takes at most 128 printable characters.")
    with _open_ledger(config, state) as (loaded, ledger):
        signer = None if dry_run else signing_key(loaded, state, key)
        eraser = erasing.Eraser(ledger, ledger.now() - older_than if older_than else None)
        selection = eraser.select(ids, mentioning)
        for proposal_id, line in selection.due.items():
            click.echo(visible(f"{proposal_id}  {line}"))
        if signer and selection.due:
            if (public := signer.public.public_key) not in api_public_keys(loaded, state):
                advice = f"`verify` and `checkpoint` will need --erasure-key {public}"
                click.echo(f"This is not the API's key: {advice}", err=True)
            if not yes:
                click.confirm(f"Erase these {len(selection.due)}? It can't be undone.", abort=True)
        why = {"basis": "age" if older_than else "request", "ticket": ticket}
        count = len(eraser.erase(selection, signer, why) if signer else selection.due)
        for proposal_id, obstacle in selection.kept.items():
            click.echo(visible(f"Not erased: {proposal_id}: {obstacle}"))
        click.echo(f"{'Erased' if signer else 'Would erase'}: {count}.")
        if signer and not scrub(ledger):
            raise SetupError(
                "A long read kept old copies of the data in SQLite's write-ahead log; run this again."
            )
    if selection.kept:
        raise SystemExit(1)
