"""The command that puts the gate in front of an MCP server."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

from signoff.cli import options
from signoff.config.places import DevAccess
from signoff.model.errors import SetupError

if TYPE_CHECKING:
    from signoff.client import AsyncGate
    from signoff.integrations.mcp._catalog import Catalog
    from signoff.integrations.mcp._serving import Port
    from signoff.integrations.mcp._upstream import Command, UpstreamAddress

_SECRET = "SIGNOFF_MCP_SECRET"
_MIN_SECRET_CHARS = 16


def _duration(_: click.Context, __: click.Parameter, text: str) -> timedelta:
    from signoff.model.durations import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--upstream", "address", metavar="URL", help="The MCP server's URL, in place of a command.")
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="NAME=VARIABLE",
    help="Send that URL a header, whose value is in this environment variable.",
)
@click.option("--safe", multiple=True, metavar="TOOL", help="Let this tool pass ungated. Repeat it for more.")
@click.option("--prefix", default="", help="Put this before each action's name, such as shop_.")
@click.option(
    "--write-actions",
    "file",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write the gated tools as actions, for the config's actions_from, and exit.",
)
@click.option("--ask", metavar="ROLE", help="Offer ask_human and notify_human, which reach this role.")
@click.option("--on-behalf-of", metavar="PERSON", help="The person whom the agent acts for.")
@click.option(
    "--answer-within",
    default="3s",
    show_default=True,
    metavar="TIME",
    callback=_duration,
    help='Say "pending" after this long. Keep it below the client\'s timeout.',
)
@click.option(
    "--join-for",
    default="10m",
    show_default=True,
    metavar="TIME",
    callback=_duration,
    help="An identical call gets the earlier outcome for this long after it.",
)
@click.option("--port", type=click.IntRange(0, 65535), help="Serve streamable HTTP here, in place of stdio.")
@click.option(
    "--host", help=f"The address for --port. Any but loopback needs {_SECRET}.  [default: 127.0.0.1]"
)
@click.option(
    "--url", envvar="SIGNOFF_URL", help="Signoff's API.  [default: http://127.0.0.1:8400; env: SIGNOFF_URL]"
)
@options.identity
@options.state
def mcp(**given: Any) -> None:
    """Gate the tools of an MCP server, as a proxy in front of it.

    The server is a command after `--`, or --upstream. The proxy's own token is SIGNOFF_TOKEN.
    """
    import asyncio
    import logging

    try:
        import signoff.integrations.mcp  # noqa: F401
    except ImportError as error:
        raise SetupError(str(error)) from None
    # Logs go to stderr, because stdout may carry the MCP protocol.
    logging.basicConfig(format="signoff mcp: %(message)s")
    asyncio.run(_run(**given))


async def _run(
    *,
    command: Sequence[str],
    address: str | None,
    headers: Sequence[str],
    safe: Sequence[str],
    prefix: str,
    file: Path | None,
    port: int | None,
    host: str | None,
    url: str | None,
    identity: str | None,
    state: Path,
    **proxy_options: Any,
) -> None:
    from contextlib import aclosing

    from signoff.integrations.mcp._catalog import Catalog
    from signoff.integrations.mcp._gating import ProxyOptions
    from signoff.integrations.mcp._serving import serve
    from signoff.integrations.mcp._upstream import Upstream

    async with aclosing(Upstream(_target(command, address, headers))) as upstream:
        catalog = Catalog(upstream, safe=safe, prefix=prefix, asks=bool(proxy_options["ask"]))
        if file:
            await catalog.start()
            return _write(catalog, file)
        async with _gate(url, identity, state) as gate:
            listening = _port(port, host)
            await catalog.start()
            return await serve(gate, upstream, catalog, ProxyOptions(**proxy_options), listening)


def _target(command: Sequence[str], address: str | None, headers: Sequence[str]) -> Command | UpstreamAddress:
    from signoff.integrations.mcp._upstream import Command, UpstreamAddress

    if bool(command) == (address is not None):
        raise click.UsageError("Name one MCP server: a command after `--`, or --upstream URL.")
    # The MCP server must not get our token, or it could claim and report its own calls.
    ours = [secret for name in ("SIGNOFF_TOKEN", _SECRET) if (secret := os.environ.get(name, "").strip())]
    shared = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("SIGNOFF_") and not any(secret in value for secret in ours)
    }
    if address is None:
        if headers:
            raise click.UsageError("--header goes with --upstream. A command gets the environment.")
        return Command(command, shared)
    if not _is_url(address):
        raise click.UsageError("--upstream must be an http:// or https:// URL.")
    return UpstreamAddress(address, dict(_header(text, shared) for text in headers))


def _is_url(address: str) -> bool:
    try:
        parts = urlsplit(address)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _header(text: str, shared: dict[str, str]) -> tuple[str, str]:
    if not (found := re.fullmatch("([A-Za-z0-9_-]+)=([A-Za-z_][A-Za-z0-9_]*)", text)):
        raise click.UsageError("--header takes NAME=VARIABLE, such as Authorization=SHOP_AUTH, and no value.")
    name, variable = found.groups()
    if variable in os.environ and variable not in shared:
        raise click.UsageError(f"--header {name}: {variable} is Signoff's own, and not for the MCP server.")
    value = shared.get(variable, "").strip()
    if not (value and value.isascii() and value.isprintable()):
        raise click.UsageError(f"--header {name}: its environment variable must be set to one line of ASCII.")
    return name, value


def _gate(url: str | None, identity: str | None, state: Path) -> AsyncGate:
    from signoff.client import AsyncGate

    if identity is not None:
        access = DevAccess.load(state)
        return AsyncGate(access.url, token=access.token(identity))
    if not os.environ.get("SIGNOFF_TOKEN"):
        raise click.UsageError("Say who the agent is: --as NAME with `signoff dev`, or else SIGNOFF_TOKEN.")
    return AsyncGate(url)


def _port(port: int | None, host: str | None) -> Port | None:
    from signoff.integrations.mcp._serving import LOOPBACK, Port

    if port is None:
        if host is not None:
            raise click.UsageError("--host goes with --port.")
        return None
    host, secret = LOOPBACK[0] if host is None else host, os.environ.get(_SECRET)
    if secret is None and host not in LOOPBACK:
        raise click.UsageError(f"--host {host} needs {_SECRET}, which clients send as a bearer token.")
    if secret is not None and not re.fullmatch(f"[!-~]{{{_MIN_SECRET_CHARS},}}", secret):
        raise click.UsageError(f"{_SECRET} needs {_MIN_SECRET_CHARS} or more ASCII characters, and no space.")
    if secret is not None and secret == os.environ.get("SIGNOFF_TOKEN", "").strip():
        raise click.UsageError(f"{_SECRET} must differ from SIGNOFF_TOKEN, as every client gets it.")
    from signoff.worker.serving import listen

    return Port(listen(port, host), host, secret)


def _write(catalog: Catalog, file: Path) -> None:
    from signoff.actions.schemas import by_schema
    from signoff.integrations.mcp import _actions_file
    from signoff.policy.written import ConfigError

    def check(schema: dict[str, Any]) -> tuple[str, Sequence[str | int]] | None:
        try:
            by_schema(schema, "args")
        except ConfigError as error:
            return str(error), error.at
        return None

    text, warnings = _actions_file.as_text(catalog.gated, check)
    for warning in warnings:
        click.echo(warning, err=True)
    if str(file) == "-":
        return click.echo(text, nl=False)
    _actions_file.save(file, text)
    count = len(catalog.gated) - len(warnings)
    return click.echo(f"{file} has {count} action{'s' * (count != 1)}. List it in the config's actions_from.")
