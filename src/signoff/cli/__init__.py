"""The `signoff` command. It imports a subcommand's module only to run it, so that `--help` is quick."""

import atexit
import gc
import io
import sys
from collections import ChainMap, UserDict
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import click

from signoff.cli.argv import read_text_as_utf8
from signoff.model.errors import NEEDS_THE_SERVER, SetupError, SignoffError
from signoff.model.text import visible
from signoff.version import VERSION

# Each command's module, and the first sentence of its help.
_SECTIONS = {
    "Run the gate": {
        "demo": ("serve", "Run an example refund from start to finish."),
        "init": ("scaffold", "Write a project to start from."),
        "dev": ("serve", "Run the whole gate on this machine, for development."),
        "api": ("serve", "Run only the HTTP API and the inbox, beside your own Temporal."),
        "worker": ("serve", "Run only a worker, beside your own Temporal."),
        "mcp": ("mcp", "Gate the tools of an MCP server, as a proxy in front of it."),
        "hook": ("hooks", "Gate a coding agent's tool calls, as its hook."),
    },
    "Use it": {
        "propose": ("proposals", "Propose an action."),
        "run": ("running", "Propose a shell command, and run it once if the gate allows it."),
        "wait": ("proposals", "Wait for a proposal's outcome."),
        "list": ("proposals", "List the proposals that you may read, newest first."),
        "show": ("proposals", "Show a proposal's card and its audit trail."),
        "approve": ("proposals", "Show a proposal's card, and approve exactly what it shows."),
        "reject": ("proposals", "Show a proposal's card, and reject it."),
        "comment": ("proposals", "Comment on a proposal, or ask its requester a question."),
        "retract": ("proposals", "Take your approval back, before the action starts."),
        "revise": ("proposals", "Replace a proposal with one that has other arguments."),
        "withdraw": ("proposals", "Take back a proposal that has not started to run."),
        "ask": ("questions", "Ask the holders of a role to decide something."),
        "answer": ("questions", "Answer a question."),
    },
    "Keep the queue moving": {
        "away": ("queue", "Record, list or end absences."),
        "review": ("queue", "Say afterwards whether an action was right."),
        "grants": ("queue", "List the grants in force, or end one."),
        "precedents": ("queue", "List people's past decisions on an action."),
        "thresholds": ("queue", "Show the thresholds that graded rules have learned."),
        "settle": ("proposals", "Record whether an `unknown` action took effect (operators)."),
        "pause": ("queue", "Stop actions from starting, even approved ones (operators)."),
        "resume": ("queue", "Lift a pause, and show those that remain (operators)."),
    },
    "Look after it": {
        "policy": ("policy", "Check, test and backtest the policy."),
        "schema": ("scaffold", "Print a JSON Schema for the config, the policy or actions."),
        "doctor": ("operating", "Check the config, the ledger, Temporal and the workers."),
        "migrate": ("operating", "Create the ledger's tables, or update them for this version."),
        "token": ("credentials", "Make, list and revoke tokens for the HTTP API."),
        "key": ("credentials", "Make signing keys for the API, people and services."),
        "channel": ("operating", "Test mail, Slack, Feishu or a webhook."),
        "audit": ("audit", "Check, export and erase what the ledger holds."),
    },
}


class _Commands(UserDict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        module, _ = self.data[name]
        if find_spec(f"signoff.cli.{module}") is None:
            raise click.ClickException(f"`signoff {name}` {NEEDS_THE_SERVER}")
        command = getattr(import_module(f"signoff.cli.{module}"), "list_" if name == "list" else name)
        read_text_as_utf8(command)
        return command


class _Root(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, summary) for name, (_, summary) in commands.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (SetupError, SignoffError) as error:
            raise click.ClickException("\n".join(map(visible, str(error).split("\n")))) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(
                f"{error.filename}: {error.strerror}" if error.filename else str(error)
            ) from None


@click.group(
    cls=_Root,
    context_settings={"help_option_names": ["-h", "--help"]},
    commands=_Commands(ChainMap(*_SECTIONS.values())),
)
@click.version_option(VERSION, prog_name="signoff")
def main() -> None:
    """A durable human-approval gate. Start with `signoff demo`."""
    # Spell out what the terminal can't encode. JSON is printed as ASCII, and files and MCP as UTF-8 bytes.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # With the default threshold, garbage collection takes a tenth of start-up time.
    gc.set_threshold(50_000, 10, 10)
    atexit.register(gc.freeze)  # The collection at exit would take as long again.
