"""The command that puts the gate in front of an MCP server."""

import asyncio
import logging
from pathlib import Path
from typing import Any

import click

from signoff.cli import options
from signoff.model.durations import parse_duration
from signoff.model.errors import SetupError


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
    type=parse_duration,
    help='Say "pending" after this long. Keep it below the client\'s timeout.',
)
@click.option(
    "--join-for",
    default="10m",
    show_default=True,
    metavar="TIME",
    type=parse_duration,
    help="An identical call gets the earlier outcome for this long after it.",
)
@click.option("--port", type=click.IntRange(0, 65535), help="Serve streamable HTTP here, in place of stdio.")
@click.option(
    "--host", help="The address for --port. Any but loopback needs SIGNOFF_MCP_SECRET.  [default: 127.0.0.1]"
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
    try:
        from signoff.cli.mcp_proxy import run
    except ImportError as error:
        raise SetupError(str(error)) from None
    # Logs go to stderr, because stdout may carry the MCP protocol.
    logging.basicConfig(format="signoff mcp: %(message)s")
    asyncio.run(run(**given))
