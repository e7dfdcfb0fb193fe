"""Commands that try a policy. None needs a running gate, or changes anything."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import click

from signoff.cli import explain, options, render, terminal
from signoff.config.live import LiveConfig
from signoff.config.places import SHOP_CONFIG, config_or_shop
from signoff.model.durations import parse_duration
from signoff.model.errors import SetupError
from signoff.model.text import visible
from signoff.policy_tools.backtest import Backtest
from signoff.policy_tools.cases import run_cases, usual_requester
from signoff.policy_tools.files import read_calls, with_facts
from signoff.policy_tools.policies import PolicyFile
from signoff.policy_tools.reading import CallReader
from signoff.policy_tools.replay import Replay
from signoff.policy_tools.reports import Table, of_backtest, of_suggestions, of_tests, with_progress
from signoff.policy_tools.spellings import Spellings
from signoff.policy_tools.suggest import suggest_changes
from signoff.policy_tools.tally import Remarks

_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)
_FOR_FILES = ("inspect", "supplied", "at", "requester", "decimal", "encoding", "skip_bad")

_candidate = click.option(
    "--policy",
    "candidate",
    type=click.Path(path_type=Path),
    help="Use this policy file or folder in place of the config's.",
)
_since = click.option(
    "--since", metavar="WHEN", help="Count only calls since this time, or within this duration, such as 30d."
)


@click.group()
def policy() -> None:
    """Check, test and backtest the policy."""


@policy.command()
@click.option("--strict", is_flag=True, help="Fail on a warning too.")
@options.config
@options.as_json
def check(strict: bool, config: Path | None, as_json: bool) -> None:
    """Check the config and the policy for errors.

    It loads them as the gate would, and warns of anything that looks unintended.
    """
    path = config_or_shop(config)
    try:
        live = LiveConfig(path)
        live.require_credentials([] if path == SHOP_CONFIG else live.queues, inbox=True)
        warnings = PolicyFile.load(live).warnings(live)
    except SetupError as error:
        if as_json:
            click.echo(json.dumps({"ok": False, "problems": str(error).splitlines()}))
        raise
    rules, uncovered = len(live.policy.source), sorted(live.actions.keys() - live.policy.rules.keys())
    ok, version = not (strict and warnings), live.policy.version
    if as_json:
        found = {"ok": ok, "problems": [], "warnings": warnings, "rules": rules, "policy_version": version}
        click.echo(json.dumps(found))
    else:
        shop = "No signoff.yaml here; the example shop's policy"
        name = shop if path == SHOP_CONFIG else live.config.policy_path
        result = "OK" if ok else "Has warnings"
        click.echo(f"{name}: {result}. Rules: {rules}. Actions: {len(live.actions)}. Version: {version}")
        if uncovered:
            click.echo(f"No rule names {', '.join(uncovered)}; every proposal for that is denied.")
        for warning in warnings:
            click.echo(f"Warning: {visible(warning['message'])}")
    if not ok:
        raise SystemExit(1)


@policy.command("test")
@click.argument("file", type=options.FILE, required=False)
@_candidate
@options.config
@options.as_json
def run_tests(file: Path | None, candidate: Path | None, config: Path | None, as_json: bool) -> None:
    """Run the policy's test cases.

    They are in FILE, which defaults to policy_tests.yaml beside the config. It exits with 1 if any case
    fails.
    """
    live = _load_config(config)
    tested = PolicyFile.load(live, candidate).policy
    report = run_cases(live, tested, file or live.config.path_of("policy_tests.yaml"))
    _print(report, of_tests(report), as_json)
    if report["failed"]:
        raise SystemExit(1)


@policy.command()
@click.argument("file", type=options.FILE, required=False)
@_candidate
@_since
@click.option("--inspect", is_flag=True, help="Fetch missing facts through the actions' inspect hooks.")
@click.option(
    "--set",
    "supplied",
    multiple=True,
    metavar="NAME=VALUE",
    help="Use this value in rows that lack the argument NAME. Repeatable.",
)
@click.option("--at", metavar="TIME", help="Use this time for rows that have none.")
@click.option(
    "--requester",
    metavar="NAME",
    help="Use this requester for rows that name none.  [default: the config's first service]",
)
@click.option(
    "--time-zone",
    default="UTC",
    show_default=True,
    help="The time zone for counting days, and for times that have no zone.",
)
@click.option(
    "--dates",
    type=click.Choice(["dmy", "mdy"]),
    help="Whether a date such as 01/02/2030 starts with the day or the month.",
)
@click.option(
    "--decimal",
    type=click.Choice([".", ","]),
    help="The file's decimal mark, which decides what 1.234 means.",
)
@click.option("--encoding", help="The file's encoding, such as cp1252, if it isn't UTF-8 or UTF-16.")
@click.option("--skip-bad", is_flag=True, help="Leave out rows that can't be read, and count them.")
@click.option(
    "--show",
    type=click.IntRange(0),
    default=20,
    help="List at most this many calls that people rejected or changed, and that would now run "
    "unasked.  [default: 20]",
)
@options.config_and_state
@options.as_json
def backtest(file: Path | None, candidate: Path | None, state: Path, as_json: bool, **given: Any) -> None:
    """Show what a policy would have done with past calls.

    It replays the ledger, or the tool calls in FILE, which is JSON, JSON Lines or CSV.
    """
    live, remarks, spellings = _load_config(given["config"]), Remarks(), _spellings(given)
    tried, since = PolicyFile.load(live, candidate), _moment(given["since"], "--since", spellings)
    present = Replay(live.policy, live.directory) if file and candidate else None
    if file is None:
        from signoff.policy_tools.history import read_ledger

        for name in filter(given.get, _FOR_FILES):
            raise click.UsageError(f"--{name.replace('supplied', 'set').replace('_', '-')} needs a FILE.")
        calls = read_ledger(live.config.existing_ledger_url(state), remarks)
    else:
        if not all("=" in pair for pair in given["supplied"]):
            raise click.UsageError("--set takes NAME=VALUE.")
        supplied = dict(pair.split("=", 1) for pair in given["supplied"])
        requester, at = given["requester"] or usual_requester(live), _moment(given["at"], "--at", spellings)
        reader = CallReader(live, spellings, remarks, requester, supplied, at)
        calls = read_calls(file, reader, encoding=given["encoding"], skip_bad=given["skip_bad"])
        calls = with_facts(calls, live, remarks, fetch=given["inspect"])
    run = Backtest(
        Replay(tried.policy, live.directory), present, zone=spellings.zone, most_listed=given["show"]
    )
    report = {
        "policy": str(tried.document.path),
        "compared_with": "ledger" if file is None else present and "present",
        **run.run(with_progress("Replayed", calls), remarks, since),
    }
    _print(report, of_backtest(report), as_json)
    if file and not report["calls"]:
        raise SetupError(f"{file}: there is no call of an action to replay.")


@policy.command()
@_since
@click.option(
    "--risk",
    type=_SHARE,
    default=0.05,
    show_default=True,
    help="Of the calls that would newly run unasked, the largest share that people may have "
    "rejected or revised.",
)
@click.option(
    "--confidence",
    type=_SHARE,
    default=0.95,
    show_default=True,
    help="The statistical confidence with which that share must be within --risk.",
)
@options.config_and_state
@options.as_json
def suggest(
    since: str | None, risk: float, confidence: float, config: Path | None, state: Path, as_json: bool
) -> None:
    """Suggest bounds and limits that you could raise.

    It goes by what people have approved, rejected and revised in the ledger.
    """
    from signoff.policy_tools.history import read_ledger

    live, start = _load_config(config), _moment(since, "--since", Spellings())
    calls = with_progress("Replayed", read_ledger(live.config.existing_ledger_url(state), Remarks()))
    report = suggest_changes(
        live, PolicyFile.load(live), calls, since=start, risk=risk, confidence=confidence
    )
    _print(report, of_suggestions(report), as_json)


def _load_config(config: Path | None) -> LiveConfig:
    if (path := config_or_shop(config)) == SHOP_CONFIG:
        click.echo("No signoff.yaml here; using the example shop.", err=True)
    return LiveConfig(path)


def _spellings(given: dict[str, Any]) -> Spellings:
    try:
        return Spellings(given["dates"], given["decimal"], ZoneInfo(given["time_zone"]))
    except (LookupError, ValueError, OSError):
        raise click.BadParameter("give a name such as Europe/Berlin", param_hint="--time-zone") from None


def _moment(text: str | None, option: str, spellings: Spellings) -> datetime | None:
    with suppress(ValueError):  # what isn't a duration may be a time
        return None if text is None else datetime.now(UTC) - parse_duration(text)
    try:
        return spellings.placed(spellings.time(text))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=option) from None


def _print(report: dict[str, Any], parts: Iterable[str | Table], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(report))
        return
    gap = ""
    for part in parts:
        if isinstance(part, str):
            click.echo(gap + visible(part))
            gap = ""
        elif part.rows:
            rows = [["" if cell is None else str(cell) for cell in row] for row in part.rows]
            click.echo()
            terminal.show(render.table(list(map(visible, part.headings)), rows, part.folding))
            gap = "\n"


policy.add_command(explain.explain)
policy.add_command(explain.shadow)
