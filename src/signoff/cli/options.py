"""Options that several commands share."""

import json
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from signoff.config.places import DevAccess
from signoff.model.address import DEFAULT_URL
from signoff.model.durations import parse_duration
from signoff.model.errors import SignoffError

FILE = click.Path(dir_okay=False, path_type=Path)

config = click.option(
    "--config",
    type=FILE,
    envvar="SIGNOFF_CONFIG",
    help="The config file.  [default: signoff.yaml; env: SIGNOFF_CONFIG]",
)
state = click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    default=".signoff",
    envvar="SIGNOFF_STATE",
    help="The state folder, which holds the ledger, the keys and Temporal's file.  [default: "
    ".signoff; env: SIGNOFF_STATE]",
)
identity = click.option(
    "--as",
    "identity",
    metavar="NAME",
    help="Act as NAME, without a token. It works only with a local `signoff dev`, which is found "
    "through --state.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def config_and_state(command: Callable[..., None]) -> Callable[..., None]:
    return config(state(command))


def credentials(url: str | None, token: str | None, identity: str | None, state: Path) -> tuple[str, str]:
    """The gate's address, and the token of the chosen identity."""
    if identity is not None:
        access = DevAccess.load(state)
        return access.url, access.token(identity)
    if not token:
        raise click.UsageError(
            "Say who you are: --as NAME with `signoff dev`, or else --token or SIGNOFF_TOKEN."
        )
    return url or DEFAULT_URL, token


def with_credentials(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that `credentials` takes."""
    url = click.option(
        "--url", envvar="SIGNOFF_URL", help=f"The API's address.  [default: {DEFAULT_URL}; env: SIGNOFF_URL]"
    )
    token = click.option(
        "--token",
        envvar="SIGNOFF_TOKEN",
        help="Your token, from `signoff token create`.  [env: SIGNOFF_TOKEN]",
    )
    return identity(state(url(token(command))))


def seconds(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    """Read a duration, or a bare number of seconds."""
    try:
        if text in ("0", "0s"):
            return 0
        return None if text is None else parse_duration(text + "s" * text[-1:].isdigit()).total_seconds()
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def with_gate(command: Callable[..., None]) -> Callable[..., None]:
    """Give the command a `Gate` for the chosen identity as its first argument, and `as_json`."""

    @wraps(command)
    def run(url: str | None, token: str | None, identity: str | None, state: Path, **given: Any) -> None:
        from signoff.client import Gate

        url, token = credentials(url, token, identity, state)
        try:
            with Gate(url, token=token) as gate:
                command(gate, **given)
        except SignoffError as error:
            if given["as_json"]:
                errors = [{"field": field, "message": message} for field, message in error.errors.items()]
                click.echo(json.dumps({"code": error.code, "detail": error.detail, "errors": errors}))
            raise

    own = vars(run).pop("__click_params__", [])
    decorated = as_json(with_credentials(run))
    # click reverses this list, and the command's own options should come first.
    vars(run)["__click_params__"] += own
    return decorated
