"""`signoff init` and `signoff schema`."""

import json
import shlex
from pathlib import Path

import click

from signoff.card_layout.texts import counted
from signoff.config.schemas import schemas
from signoff.model.text import visible
from signoff.scaffold import starter, write_project
from signoff.scaffold.drafting import draft


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option(
    "--openapi",
    type=click.Path(dir_okay=False, exists=True, path_type=Path),
    help="Draft an action from each write operation of this OpenAPI 3 or Swagger 2.0 document.",
)
@click.option(
    "--only",
    multiple=True,
    metavar="PATTERN",
    help="With --openapi, draft only actions whose names match, such as '*refund*'. Repeatable.",
)
@click.option(
    "--preset",
    type=click.Choice(["coding-agent"]),
    help="Write actions and a policy for a coding agent and for `signoff run`.",
)
def init(folder: Path, openapi: Path | None, only: tuple[str, ...], preset: str | None) -> None:
    """Write a project to start from.

    It writes a config, a policy and actions into FOLDER, which defaults to the current folder.
    """
    if only and not openapi:
        raise click.UsageError("--only goes with --openapi.")
    if preset and openapi:
        raise click.UsageError("Give --preset or --openapi, not both.")
    drafted = draft(openapi, only) if openapi else None
    written = write_project(folder, drafted.files if drafted else starter(preset))
    there = "" if folder == Path() else f" in {folder}"
    if preset:
        state = shlex.quote(str(folder.absolute() / ".signoff"))
        steps = [
            "signoff dev",
            f"signoff hook claude-code --settings --as agent --state {state}  # in your project",
        ]
    elif drafted is None:
        steps = [
            "signoff dev",
            'signoff propose refund order_id=A-1 amount_minor=48700 -r "Arrived broken" --as agent',
            "signoff approve ID --as lead",
        ]
    else:
        for note in drafted.notes:
            click.echo(visible(note), err=True)
        count = counted(len(drafted.actions), "action")
        click.echo(f"Drafted {count}, and the policy asks for approval of each. Go through actions.yaml.")
        steps = [
            f"export {' '.join(f'{name}=...' for name in drafted.variables)}",
            "signoff policy check",
            "signoff dev",
        ]
    click.echo(
        f"Wrote {', '.join(written)}{there}. Next{there}:\n" + "\n".join(f"  {step}" for step in steps)
    )


@click.command()
@click.argument("file", type=click.Choice(["config", "policy", "actions"]))
def schema(file: str) -> None:
    """Print a JSON Schema for the config, the policy or actions.

    An editor can use it to complete and check those files.
    """
    click.echo(json.dumps(schemas()[file], indent=1))
