"""The command that puts the gate in front of an MCP server."""

import asyncio
import logging
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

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
@click.option(
    "--options",
    "options_file",
    type=options.FILE,
    help="A YAML file of these options. Those given here come first.",
)
@click.option(
    "--safe",
    multiple=True,
    metavar="PATTERN",
    help="Let such tools pass ungated, as in 'read_*'. Repeatable.",
)
@click.option(
    "--inspect",
    multiple=True,
    metavar="TOOL=READ_TOOL",
    help="Show READ_TOOL's output on TOOL's card, and run it only if that is unchanged.",
)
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
    help="For this long, an identical call gets an outcome that no client has had yet.",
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
def mcp(options_file: Path | None, inspect: tuple[str, ...], **given: Any) -> None:
    """Gate the tools of an MCP server, as a proxy in front of it.

    The server is a command after `--`, or --upstream. The proxy's own token is SIGNOFF_TOKEN.
    """
    try:
        import signoff.integrations.mcp  # noqa: F401  (it says which extra is missing)
        from signoff.cli.mcp_options import read_options
        from signoff.cli.mcp_proxy import read_tools, run
    except ImportError as error:
        raise SetupError(str(error)) from None
    # Logs go to stderr, because stdout may carry the MCP protocol.
    logging.basicConfig(format="signoff mcp: %(message)s")
    written, source = (
        read_options(options_file) if options_file else {},
        click.get_current_context().get_parameter_source,
    )
    reads = written.pop("inspect", {}) | read_tools(inspect)
    given |= {
        name: it
        for name, it in written.items()
        if source(name) is not ParameterSource.COMMANDLINE or given[name] == ()
    }
    asyncio.run(run(inspect=reads, **given))
