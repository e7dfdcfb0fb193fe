"""`signoff hook`. A host lets a call run if its hook fails, so here every failure blocks it."""

import json
import os
import shlex
import signal
import sys
from pathlib import Path
from time import monotonic
from typing import Any

import click

from signoff.cli import options
from signoff.coding_agents.gating import Blocked, HookRun
from signoff.coding_agents.hosts import HOSTS, Host
from signoff.coding_agents.project import Project
from signoff.coding_agents.tools import BadCall
from signoff.config.places import DevAccess
from signoff.model.errors import SetupError, SignoffError

_GRACE_SECONDS = 3  # after --timeout, to learn how the proposal stands
_ENDING = (signal.SIGALRM, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class _Stopped(BaseException):
    """No `except Exception` on the way may swallow it."""


@click.command()
@click.argument("name", metavar="claude-code|codex|gemini|cursor", type=click.Choice(list(HOSTS)))
@click.option(
    "--root",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="The project's folder.  [default: the one that the coding agent names]",
)
@click.option(
    "--timeout",
    default="5m",
    show_default=True,
    callback=options.seconds,
    metavar="TIME",
    help="How long a tool call waits for a decision.",
)
@click.option(
    "--settings", is_flag=True, help="Only print the settings that install this hook in the coding agent."
)
@options.with_credentials
def hook(name: str, root: str | None, timeout: float, settings: bool, **access: Any) -> None:
    """Gate a coding agent's tool calls, as its hook.

    The coding agent runs this command before and after each tool call, and passes the call on standard
    input. Start with --settings.
    """
    host, is_after, deadline = HOSTS[name], False, monotonic() + timeout
    if settings:
        return _print_settings(host, root or ".", timeout, **access)
    try:
        for number in _ENDING:
            signal.signal(number, _stop)
        signal.setitimer(signal.ITIMER_REAL, timeout + _GRACE_SECONDS)
        if not isinstance(payload := json.loads(sys.stdin.buffer.read()), dict):
            raise BadCall("it is not a JSON object")
        if "cursor_version" in payload and str(payload.get("hook_event_name"))[:1].islower():
            host = HOSTS["cursor"]  # It also runs Claude Code's hooks, with a payload of its own.
        is_after = host.is_after(payload)
        project = Project(os.path.abspath(root or host.root(payload)))
        gated = HookRun(*options.credentials(**access), host.name, project, payload)
        if is_after:
            gated.after()
        answer, code = {} if is_after else host.allowing(gated.before(deadline)), 0
        _ignore_signals()
    except BaseException as error:
        _ignore_signals()
        # After the call there is nothing left to block.
        why = f"Signoff has not recorded the outcome: {_cause(error)}" if is_after else _for_the_model(error)
        answer, code = ({}, 0) if is_after else host.blocking(why)
        sys.stderr.buffer.write(f"{why}\n".encode(errors="replace"))
    if answer is not None:
        click.echo(json.dumps(answer))
    raise SystemExit(code)


def _stop(number: int, frame: object) -> None:
    _ignore_signals()
    raise _Stopped("its time ran out" if number == signal.SIGALRM else "it was stopped")


def _ignore_signals() -> None:
    for number in _ENDING:
        signal.signal(number, signal.SIG_IGN)


def _for_the_model(error: BaseException) -> str:
    if isinstance(error, Blocked):
        return str(error)
    if isinstance(error, _Stopped):
        how = "Nothing ran. Make the same call again to go on waiting."
        return f"PENDING: Signoff's hook has no answer yet, and {error}. {how}"
    how = "That is not a yes, and nothing ran. Tell the user, and don't try another way."
    return f"ERROR: {_cause(error)} {how}"


def _cause(error: BaseException) -> str:
    if isinstance(error, BadCall | json.JSONDecodeError | UnicodeDecodeError):
        return f"Signoff's hook can't read the host's payload: {error}."
    if isinstance(error, SignoffError | SetupError | click.UsageError):
        return f"{getattr(error, 'detail', error)}".rstrip(".") + "."
    return f"Signoff's hook failed: {type(error).__name__}: {error}."


def _print_settings(
    host: Host,
    root: str,
    timeout: float,
    url: str | None,
    token: str | None,
    identity: str | None,
    state: Path,
) -> None:
    # With -P, a folder `signoff` that the agent has written is not imported in Signoff's place.
    words = [sys.executable, "-P", "-m", "signoff", "hook", host.name, "--root", os.path.abspath(root)]
    words += ["--timeout", f"{timeout:.10g}s"]
    words += (
        ["--as", identity, "--state", str(state.absolute())] if identity else ["--url", url] if url else []
    )
    click.echo(json.dumps(host.settings(shlex.join(words), timeout), indent=2))
    advice = "" if identity else ", and start the agent with SIGNOFF_TOKEN set"
    click.echo(f"Put this in {os.path.join(root, host.settings_file)}{advice}.", err=True)
    try:
        if identity:
            DevAccess.load(state)
    except SetupError as error:
        click.echo(f"For now the hook would block every call, because {error}", err=True)
