"""`signoff run`: propose a command, wait, run it once and report its exit code."""

import errno
import hashlib
import json
import os
import secrets
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

import click

from signoff.cli import options
from signoff.client import Gate
from signoff.client.running import Errored, TargetChanged, await_permit, run_and_report
from signoff.model.errors import NotDone, SetupError, SignoffError
from signoff.model.hooks import exit_code_of
from signoff.model.text import visible
from signoff.model.values import JsonObject
from signoff.model.views import Permit, Proposal

NOT_RUN = 125
_MOST_SHOWN_BYTES = 100_000  # of a bound file or a preview; a proposal holds 256 KiB
_LOOK_SECONDS = 5
_PASSED_ON = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


@contextmanager
def _failing_with_125() -> Iterator[None]:
    """Any other code could be the command's own."""
    try:
        yield
    except click.ClickException as error:
        error.show()
        raise SystemExit(NOT_RUN) from None
    except (SignoffError, SetupError, OSError, KeyboardInterrupt) as error:
        _say(f"Not run: {str(error) or 'it was interrupted.'}")
        raise SystemExit(NOT_RUN) from None


class _Run(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _failing_with_125():
            return super().parse_args(ctx, args)


@dataclass(frozen=True)
class _Job:
    words: tuple[str, ...]
    bound: tuple[Path, ...]
    preview: str | None

    @property
    def line(self) -> str:
        return shlex.join(self.words)

    def args(self) -> JsonObject:
        """It names no project, so the preset asks about every command."""
        return {"command": self.line, "cwd": os.getcwd()} | self.shown()

    def shown(self) -> JsonObject:
        """The preview runs first, since it may write a bound file."""
        preview = {"preview": _previewed(self.preview)} if self.preview else {}
        return preview | ({"files": [_described(path) for path in self.bound]} if self.bound else {})

    def run(self, permit: Permit) -> JsonObject:
        try:
            now = self.shown()
        except (OSError, SetupError) as error:
            raise TargetChanged(str(error)) from None
        for name, what in (("files", "a bound file"), ("preview", "the preview's output")):
            if now.get(name) != permit.args.get(name):
                raise TargetChanged(f"{what} has changed since it was proposed")
        if permit.args["cwd"] != os.getcwd():
            raise NotDone("its folder was changed")
        if (line := permit.args["command"]) != self.line:
            _say(f"An approver changed the command to: {line}")
        if code := _passing_signals(self.words if line == self.line else ("sh", "-c", line)):
            raise Errored({"exit_code": code})
        return {"exit_code": 0}


@click.command(cls=_Run, context_settings={"allow_interspersed_args": False})
@click.option(
    "--action",
    default="shell",
    show_default=True,
    metavar="NAME",
    help="The action under which the command is proposed.",
)
@click.option(
    "--key",
    help="The idempotency key. The command runs at most once, however often you repeat this with "
    "the same key.  [default: a new one]",
)
@click.option("--reason", "-r", required=True, help="Why you want to run it. The approver reads this.")
@click.option(
    "--bind",
    multiple=True,
    type=options.FILE,
    help="Show this file on the card, and don't run the command if the file changes. Repeatable.",
)
@click.option(
    "--preview",
    type=click.UNPROCESSED,
    metavar="COMMAND",
    help="Show this other command's output on the card, and don't run if that output changes. The "
    "preview itself runs twice, without approval.",
)
@click.option("--on-behalf-of", metavar="NAME", help="The person that you act for.")
@click.option(
    "--timeout",
    callback=options.seconds,
    metavar="TIME",
    help="Stop waiting for a decision after this long, such as 10m.",
)
@options.with_credentials
@click.argument("command", nargs=-1, type=click.UNPROCESSED, required=True, metavar="-- COMMAND...")
def run(
    command: tuple[str, ...],
    action: str,
    key: str | None,
    bind: tuple[Path, ...],
    preview: str | None,
    timeout: float | None,
    reason: str,
    on_behalf_of: str | None,
    **access: Any,
) -> None:
    """Propose a shell command, and run it once if the gate allows it.

    It exits with the command's own code, or with 125 if the command did not run. A repeat with the same
    --key exits with the first run's code.
    """
    job = _Job(command, bind, preview)
    with _failing_with_125():
        url, token = options.credentials(**access)
        with Gate(url, token=token) as gate:
            first = _proposed(gate, job, action, key, reason=reason, on_behalf_of=on_behalf_of)
            last, permit = _waited(gate, first, url, timeout, withdraws=key is None)
            raise SystemExit(_ran(gate, job, last, permit) if permit else _as_recorded(last))


def _proposed(gate: Gate, job: _Job, action: str, key: str | None, **grounds: Any) -> Proposal:
    """A repeat is known by its command alone, since the first run may have changed the files."""
    found = None if key is None else gate.find(key)
    try:
        if found is None:
            return gate.propose(action, job.args(), key=key or f"run-{secrets.token_hex(16)}", **grounds)
    except SignoffError as error:
        if not (key and error.code == "key_reused" and (found := gate.find(key))):
            raise
    if (found.action, found.args.get("command")) != (action, job.line):
        raise SignoffError(
            "key_reused", f"This key was used for another command, in {found.id}; use a new key."
        )
    return found


def _waited(
    gate: Gate, last: Proposal, url: str, seconds: float | None, *, withdraws: bool
) -> tuple[Proposal, Permit | None]:
    deadline, told = monotonic() + (float("inf") if seconds is None else seconds), ""
    if last.run_by != "requester" and last.status != "received" and not last.final:
        _say(f"{last.action} has an `execute`, so Signoff runs it, and the command is not run here.")
    may_claim = last.args.get("cwd") == os.getcwd()  # another job's approval names that job's folder
    if not (may_claim or last.final):
        _say(f"It was proposed in {last.args.get('cwd')}, so only a job in that folder may run it.")
    _handle((signal.SIGTERM, signal.SIGHUP), signal.default_int_handler)
    try:
        while not (last.final or last.status == "unknown") or last.superseded_by:
            if last.status != "approved" and last.explanation != told:
                told = last.explanation
                _say(f"{told} {url.rstrip('/')}/proposals/{last.id}")
                if last.needs_reply:
                    _say(f"To answer: signoff comment {last.id} TEXT")
            if (left := min(deadline - monotonic(), _LOOK_SECONDS)) <= 0:
                break
            with _progress(f"Waiting for {last.id}, until {last.expires_at.astimezone():%H:%M on %b %d}"):
                last, permit = _looked(gate, last, left, may_claim)
            if permit:
                return last, permit
    except KeyboardInterrupt:
        _say("Interrupted.")
    if withdraws and last.status in ("received", "pending", "approved"):  # without a key, nobody could run it
        last = gate.withdraw(last.id, comment="Its command has stopped waiting.")
    return last, None


def _looked(gate: Gate, last: Proposal, seconds: float, may_claim: bool) -> tuple[Proposal, Permit | None]:
    try:
        if may_claim and last.run_by == "requester" and last.status == "approved":
            return gate._transport.run(await_permit(last, seconds))
        is_open = last.status in ("received", "pending") or last.superseded_by
        return gate.wait(last.id, timeout=seconds, until="approved" if is_open else "final"), None
    except SignoffError as error:
        if error.code != "unavailable":
            raise
        _say(f"{error.detail} Still waiting.")
        return last, None


def _ran(gate: Gate, job: _Job, last: Proposal, permit: Permit) -> int:
    call = gate._transport.run(run_and_report(last, last, permit), job.run)
    error = call.ran and call.ran.error
    if error and not isinstance(error, Errored):
        _say(f"Not run: {error}.")
        return NOT_RUN
    if not call.recorded:
        _say(f"It ran, but Signoff has not recorded that for {last.id}.")
    return int(error.result["exit_code"]) if isinstance(error, Errored) else 0


def _as_recorded(last: Proposal) -> int:
    if last.status in ("succeeded", "errored") and (code := exit_code_of(last.result)) is not None:
        _say(f"It has run already, as {last.id}, and ended with the exit code {code}.")
        return code
    _say(f"Not run here: {last.id} is {last.status}. {last.explanation}")
    if last.final:
        _say("If you gave a --key, trying again takes a new one.")
    return NOT_RUN


def _passing_signals(words: tuple[str, ...]) -> int:
    """Exit codes are as a shell gives them."""
    started, early = list[subprocess.Popen[bytes]](), list[int]()

    def pass_on(number: int, frame: object) -> None:
        # A terminal sends its keys' signals to the command too, and a second one often means "quit at once".
        if not started:
            early.append(number)
        elif not (number in (signal.SIGINT, signal.SIGQUIT) and _has_the_terminal()):
            started[0].send_signal(number)

    _handle(_PASSED_ON, pass_on)
    try:
        started.append(subprocess.Popen(words, close_fds=False))
    except OSError as error:
        if error.errno == errno.ENOEXEC:  # a script with no #! line
            return _passing_signals(("sh", "-c", shlex.join(words)))
        _say(f"{words[0]}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126
    for each in early:
        started[0].send_signal(each)
    code = started[0].wait()
    return code if code >= 0 else 128 - code


def _handle(numbers: Iterable[int], handler: Callable[[int, Any], object]) -> None:
    """One that is ignored, as under `nohup`, stays so for the command too."""
    for number in numbers:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def _has_the_terminal() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _described(path: Path) -> JsonObject:
    with path.open("rb") as file:
        digest = hashlib.sha256(start := file.read(_MOST_SHOWN_BYTES + 1))
        described = {"file": str(path), "sha256": hashlib.file_digest(file, lambda: digest).hexdigest()}
    with suppress(UnicodeError):
        if len(start) <= _MOST_SHOWN_BYTES and "\x00" not in (
            text := start.decode(json.detect_encoding(start))
        ):
            return described | {"text": text}
    return described | {"not_shown": f"It isn't text, or is longer than {_MOST_SHOWN_BYTES:,} bytes."}


def _previewed(command: str) -> JsonObject:
    ran = subprocess.run(["sh", "-c", command], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False)
    if ran.returncode:
        raise SetupError(f"the preview ended with the exit code {ran.returncode}")
    output = ran.stdout[:_MOST_SHOWN_BYTES].decode(errors="replace").replace("\x00", "\ufffd")
    shown = {"command": command, "sha256": hashlib.sha256(ran.stdout).hexdigest()}
    rest = len(ran.stdout) - _MOST_SHOWN_BYTES
    return shown | ({"not_shown": f"Its last {rest:,} bytes."} if rest > 0 else {}) | {"output": output}


@contextmanager
def _progress(text: str) -> Iterator[None]:
    """A line that stands on a terminal only while the wait lasts."""
    line = text if sys.stderr.isatty() else ""
    click.echo(line, nl=False, err=True)
    try:
        yield
    finally:
        click.echo(line and f"\r{' ' * len(line)}\r", nl=False, err=True)


def _say(text: str) -> None:
    click.echo(f"signoff: {visible(text)}", err=True)
