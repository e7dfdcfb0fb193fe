"""A file of tool calls as attempts to replay, in the order of their times."""

import asyncio
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from signoff.actions.definition import Outage
from signoff.config.live import LiveConfig
from signoff.model.errors import SetupError, suggest
from signoff.model.hooks import Call
from signoff.model.masking import Masking
from signoff.policy.shapes import Shape
from signoff.policy_tools.columns import plain
from signoff.policy_tools.finding import Found, calls_in
from signoff.policy_tools.reading import CallReader, PlainCall
from signoff.policy_tools.records import read_records
from signoff.policy_tools.replay import Judgement, PastCall, PastStep
from signoff.policy_tools.spellings import Unreadable
from signoff.policy_tools.tally import Remarks
from signoff.service.arguments import masking_for

_BATCH = 100
_SHORTEST_UNIQUE_ID = 12  # `call_1` is a counter, which other conversations use too


def read_calls(
    path: Path, reading: CallReader, *, encoding: str | None, skip_bad: bool, tick: Callable[[], None]
) -> Iterator[PastCall]:
    """They are sorted in a private temporary file, which keeps memory constant."""
    names = {name for one in reading.live.actions.values() for name in Shape.of(one.args_schema).properties}
    for name in reading.supplied.keys() - names:
        raise SetupError(f"--set: no action has an argument {name!r}{suggest(name, names)}")
    latest, remarks = float("-inf"), reading.remarks

    def unrepeated(spool: sqlite3.Connection) -> Iterator[tuple[float | None, bytes]]:
        nonlocal latest
        for identity, row in _rows(path, reading, encoding, skip_bad):
            tick()
            if identity and not spool.execute("INSERT OR IGNORE INTO seen VALUES (?)", [identity]).rowcount:
                remarks.leave_out("repeats of a call with the same id and arguments", row.where)
                continue
            if row.time is not None:
                if row.time < latest:
                    remarks.note("out of time order, so sorted", row.where)
                latest = max(latest, row.time)
            yield row.time, pickle.dumps(tuple(row))

    # Any thread may be the one that collects, and so closes, an abandoned generator.
    with closing(sqlite3.connect("", check_same_thread=False)) as spool:
        spool.execute("CREATE TABLE seen (identity TEXT PRIMARY KEY) WITHOUT ROWID")
        spool.execute("CREATE TABLE calls (at REAL, row BLOB)")
        rows = unrepeated(spool)
        while batch := list(islice(rows, _BATCH)):
            spool.executemany("INSERT INTO calls VALUES (?, ?)", batch)
        for (packed,) in spool.execute("SELECT row FROM calls ORDER BY at, rowid"):
            yield PlainCall._make(pickle.loads(packed)).attempt()  # only ever what was pickled above


def _rows(
    path: Path, reading: CallReader, encoding: str | None, skip_bad: bool
) -> Iterator[tuple[str | None, PlainCall]]:
    def bad(where: str, error: Unreadable) -> None:
        if not skip_bad:
            raise SetupError(f"{path}: {where}: {error} (--skip-bad leaves such rows out)")
        reading.remarks.leave_out(f"unreadable: {error}", where)

    for place, record in read_records(path, encoding):
        try:
            if isinstance(record, Unreadable):
                raise record
            if not (calls := calls_in(record)):
                reading.remarks.leave_out("rows with no tool call", place)
        except Unreadable as error:
            bad(place, error)
            continue
        for number, found in enumerate(calls, 1):
            where = f"{place}, call {number}" if len(calls) > 1 else place
            name = str(found.record[found.keys["action"]]).strip()
            if name not in reading.live.actions and len(alike := _alike(name, reading.live)) == 1:
                reading.remarks.note(f"{name!r} was taken as {alike[0]}", where)
                name = alike[0]
            if name not in reading.live.actions:
                reading.remarks.leave_out(f"{name!r} is not an action of the config", where)
                continue
            try:
                yield _identity(found, name), reading.row(found, reading.live.actions[name], where)
            except Unreadable as error:
                bad(where, error)


def _alike(name: str, live: LiveConfig) -> list[str]:
    return [known for known in live.actions if plain(known) == plain(name).rstrip(".")]


def _identity(found: Found, name: str) -> str | None:
    """A log of requests repeats the conversation so far in each."""
    if len(found.id or "") < _SHORTEST_UNIQUE_ID:
        return None
    return ascii((found.id, name, found.record.get(found.keys.get("args", ""))))


def with_facts(
    attempts: Iterable[PastCall], live: LiveConfig, remarks: Remarks, *, fetch: bool
) -> Iterator[PastCall]:
    with asyncio.Runner() as runner:
        try:
            for number, attempt in enumerate(attempts):
                if attempt.settled or attempt.steps[0].facts is not None:
                    yield attempt
                elif fetch:
                    remarks.note("facts were fetched now, and may have been others then", attempt.where)
                    yield runner.run(_inspected(attempt, live, f"backtest_{number}"))
                else:
                    remarks.note("no facts, so `inspect` might have refused it (--inspect)", attempt.where)
                    yield attempt
        finally:
            runner.run(live.connections.close())


async def _inspected(attempt: PastCall, live: LiveConfig, key: str) -> PastCall:
    if attempt.action in live.config.unset:
        raise live.config.unset[attempt.action]
    action, request = live.actions[attempt.action], attempt.steps[0].request
    call = Call(
        proposal_id=key,
        action=action.name,
        args=request.model_copy(deep=True).args,
        idempotency_key=key,
        expected_version=None,
        not_after=datetime.now(UTC) + action.timeout,
    )
    masking = masking_for(live, action.name, Masking(), request.args)
    try:
        found = await action.inspection(call)
    except Outage as outage:
        return replace(
            attempt, settled=Judgement("not_judged", masking.hide(f"it can't be inspected: {outage}"))
        )
    step = PastStep(request, found.facts, found.refuse) if found else PastStep(request, {})
    return replace(attempt, steps=(step,), masking=masking)
