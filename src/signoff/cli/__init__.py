"""The `signoff` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
from typing import Any

import click

from signoff.cli import (
    absences,
    audit,
    channels,
    explain,
    feedback,
    keys,
    mcp,
    operating,
    pauses,
    policy,
    proposals,
    questions,
    scaffold,
    serve,
    shadow,
    tokens,
)
from signoff.model.errors import SetupError, SignoffError
from signoff.model.text import visible

policy.policy.add_command(explain.explain)
policy.policy.add_command(shadow.shadow)

_SECTIONS: dict[str, list[click.Command]] = {
    "Run the gate": [serve.demo, scaffold.init, serve.dev, serve.api, serve.worker, mcp.mcp],
    "Use it": [
        *(proposals.propose, proposals.list_, proposals.show, proposals.approve, proposals.reject),
        *(proposals.retract, proposals.revise, proposals.withdraw, questions.ask, questions.answer),
    ],
    "Keep the queue moving": [
        *(absences.away, feedback.review, feedback.precedents, feedback.thresholds),
        *(proposals.settle, pauses.pause, pauses.resume),
    ],
    "Look after it": [
        policy.policy,
        scaffold.schema,
        operating.doctor,
        operating.migrate,
        tokens.token,
        keys.key,
        channels.channel,
        audit.audit,
    ],
}


class _Root(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(str(command.name), command.get_short_help_str(70)) for command in commands]
                )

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
    commands=[command for commands in _SECTIONS.values() for command in commands],
)
@click.version_option(package_name="signoff", prog_name="signoff")
def main() -> None:
    """A durable human-approval gate. Start with `signoff demo`."""
    # With the default threshold, garbage collection takes a tenth of start-up time.
    gc.set_threshold(50_000, 10, 10)
    atexit.register(gc.freeze)  # The collection at exit would take as long again.
