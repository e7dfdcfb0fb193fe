"""Start the MCP proxy from the options of `signoff mcp`. It needs the `mcp` extra."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any

import click

from signoff.client import AsyncGate
from signoff.config.places import DevAccess
from signoff.integrations.mcp import _actions_file
from signoff.integrations.mcp._catalog import Catalog
from signoff.integrations.mcp._gating import ProxyOptions
from signoff.integrations.mcp._inspecting import ReadTool
from signoff.integrations.mcp._serving import LOOPBACK, Port, serve
from signoff.integrations.mcp._upstream import Command, Upstream, UpstreamAddress
from signoff.serving import listen
from signoff.tls import http_url

_SECRET = "SIGNOFF_MCP_SECRET"
_MIN_SECRET_CHARS = 16


async def run(
    *,
    command: Sequence[str],
    address: str | None,
    headers: Sequence[str],
    safe: Sequence[str],
    inspect: Mapping[str, Sequence[ReadTool]],
    prefix: str,
    file: Path | None,
    port: int | None,
    host: str | None,
    url: str | None,
    identity: str | None,
    state: Path,
    **proxy_options: Any,
) -> None:
    async with aclosing(Upstream(_target(command, address, headers))) as upstream:
        catalog = Catalog(
            upstream, safe=safe, prefix=prefix, asks=bool(proxy_options["ask"]), inspect=inspect
        )
        if file:
            await catalog.start()
            return _write(catalog, file)
        async with _gate(url, identity, state) as gate:
            listening = _port(port, host)
            await catalog.start()
            return await serve(gate, upstream, catalog, ProxyOptions(**proxy_options), listening)


def read_tools(pairs: Sequence[str]) -> dict[str, list[ReadTool]]:
    found: dict[str, list[ReadTool]] = {}
    for gated, _, read in (pair.partition("=") for pair in pairs):
        if not (gated and read):
            raise click.UsageError("--inspect takes TOOL=READ_TOOL, such as write_file=read_text_file.")
        found.setdefault(gated, []).append(ReadTool(tool=read))
    return found


def _target(command: Sequence[str], address: str | None, headers: Sequence[str]) -> Command | UpstreamAddress:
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
    if not (url := http_url(address)) or url.port == 0:
        raise click.UsageError("--upstream must be an http:// or https:// URL.")
    return UpstreamAddress(address, dict(_header(text, shared) for text in headers))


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
    if identity is not None:
        access = DevAccess.load(state)
        return AsyncGate(access.url, token=access.token(identity))
    if not os.environ.get("SIGNOFF_TOKEN"):
        raise click.UsageError("Say who the agent is: --as NAME with `signoff dev`, or else SIGNOFF_TOKEN.")
    return AsyncGate(url)


def _port(port: int | None, host: str | None) -> Port | None:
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
    return Port(listen(port, host), host, secret)


def _write(catalog: Catalog, file: Path) -> None:
    from signoff.actions.schemas import by_schema

    text, warnings = _actions_file.as_text(catalog.gated, lambda schema: by_schema(schema, "args"))
    for warning in warnings:
        click.echo(warning, err=True)
    if str(file) == "-":
        return click.echo(text.encode(), nl=False)  # a file, so UTF-8 whatever the terminal's encoding
    _actions_file.save(file, text)
    count = len(catalog.gated) - len(warnings)
    return click.echo(f"{file} has {count} action{'s' * (count != 1)}. List it in the config's actions_from.")
