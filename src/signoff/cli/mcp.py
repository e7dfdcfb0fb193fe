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
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMMAND...]")
@click.option("--upstream", "address", metavar="URL", help="The MCP server's URL, in place of a command.")
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="NAME=VARIABLE",
    help="Send the header NAME to --upstream, with the value of the environment variable VARIABLE. "
    "Repeatable.",
)
@click.option(
    "--options",
    "options_file",
    type=options.FILE,
    help="Read these options from a YAML file. The command line overrides the file.",
)
@click.option(
    "--safe",
    multiple=True,
    metavar="PATTERN",
    help="Let tools whose names match, such as 'read_*', run without the gate. Repeatable.",
)
@click.option(
    "--inspect",
    multiple=True,
    metavar="TOOL=READ_TOOL",
    help="Show READ_TOOL's output on TOOL's card, and run TOOL only if that output is unchanged. Repeatable.",
)
@click.option("--prefix", default="", help="Put this before each action's name, such as shop_.")
@click.option(
    "--write-actions",
    "file",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Declare the gated tools as actions in this file, and exit. List the file in the config's "
    "`actions_from`. - is standard output.",
)
@click.option(
    "--ask",
    metavar="ROLE",
    help="Add the tools ask_human and notify_human, which reach the holders of this role.",
)
@click.option("--on-behalf-of", metavar="PERSON", help="The person whom the agent acts for.")
@click.option(
    "--answer-within",
    default="3s",
    show_default=True,
    metavar="TIME",
    type=parse_duration,
    help='Answer "pending" if a call has no outcome after this long. Keep it below the MCP '
    "client's timeout.",
)
@click.option(
    "--join-for",
    default="10m",
    show_default=True,
    metavar="TIME",
    type=parse_duration,
    help="If no client has received a call's outcome, keep it this long for an identical call.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), help="Serve streamable HTTP on this port, in place of stdio."
)
@click.option(
    "--host",
    help="The address to listen on with --port. Any address but loopback needs SIGNOFF_MCP_SECRET.  "
    "[default: 127.0.0.1]",
)
@click.option(
    "--url",
    envvar="SIGNOFF_URL",
    help="The address of Signoff's API.  [default: http://127.0.0.1:8400; env: SIGNOFF_URL]",
)
@options.identity
@options.state
def mcp(options_file: Path | None, inspect: tuple[str, ...], **given: Any) -> None:
    """Gate the tools of an MCP server, as a proxy in front of it.

    Give the server's command after `--`, or its URL with --upstream. The proxy reads its own token from
    SIGNOFF_TOKEN.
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
