"""Read a file of tool calls to replay, in the order of their times."""

import asyncio
import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from signoff.actions.definition import Outage
from signoff.config.live import LiveConfig
from signoff.model.errors import SetupError, suggest
from signoff.model.hooks import Call
from signoff.model.masking import Masking
from signoff.policy.shapes import Shape
from signoff.policy_tools.agent_logs import PRESET_ACTIONS, AgentLog
from signoff.policy_tools.columns import plain
from signoff.policy_tools.finding import FoundCall, calls_in
from signoff.policy_tools.reading import CallReader
from signoff.policy_tools.records import read_records
from signoff.policy_tools.replay import Judgement, PastCall, PastStep
from signoff.policy_tools.reports import with_progress
from signoff.policy_tools.spellings import Unreadable
from signoff.policy_tools.tally import Remarks
from signoff.service.arguments import masking_for

_SHORTEST_UNIQUE_ID = 12  # `call_1` is a counter, which other conversations use too


def read_calls(path: Path, reader: CallReader, *, encoding: str | None, skip_bad: bool) -> Iterator[PastCall]:
    """The calls are sorted in a private temporary file, which keeps memory constant."""
    names = {name for one in reader.live.actions.values() for name in Shape.of(one.args_schema).properties}
    for name in reader.supplied.keys() - names:
        raise SetupError(f"--set: no action has an argument {name!r}{suggest(name, names)}")
    latest, remarks = float("-inf"), reader.remarks
    # The garbage collector may close an abandoned generator from any thread.
    with closing(sqlite3.connect("", check_same_thread=False)) as spool:
        spool.execute("CREATE TABLE seen (identity TEXT PRIMARY KEY) WITHOUT ROWID")
        spool.execute("CREATE TABLE calls (at REAL, row BLOB)")
        for identity, call in with_progress("Read", _calls(path, reader, encoding, skip_bad)):
            if identity and not spool.execute("INSERT OR IGNORE INTO seen VALUES (?)", [identity]).rowcount:
                remarks.leave_out("repeats of a call with the same id and arguments", call.where)
                continue
            if (time := call.at.timestamp() if call.at else None) is not None:
                if time < latest:
                    remarks.note("out of time order, so sorted", call.where)
                latest = max(latest, time)
            spool.execute("INSERT INTO calls VALUES (?, ?)", [time, pickle.dumps(call)])
        for (pickled,) in spool.execute("SELECT row FROM calls ORDER BY at, rowid"):
            yield pickle.loads(pickled)  # only what was pickled above


def _calls(
    path: Path, reader: CallReader, encoding: str | None, skip_bad: bool
) -> Iterator[tuple[str | None, PastCall]]:
    def bad(where: str, error: Unreadable) -> None:
        if not skip_bad:
            raise SetupError(f"{path}: {where}: {error} (--skip-bad leaves such rows out)")
        reader.remarks.leave_out(f"unreadable: {error}", where)

    log = AgentLog(reader.supplied.get("root")) if reader.live.actions.keys() >= PRESET_ACTIONS else None
    for place, record in read_records(path, encoding):
        try:
            if isinstance(record, Unreadable):
                raise record
            if not (calls := calls_in(log.translated(record) if log else record)):
                reader.remarks.leave_out("rows with no tool call", place)
        except Unreadable as error:
            bad(place, error)
            continue
        for number, found in enumerate(calls, 1):
            where = f"{place}, call {number}" if len(calls) > 1 else place
            name = str(found.record[found.keys["action"]]).strip()
            if name not in reader.live.actions and len(alike := _alike(name, reader.live)) == 1:
                reader.remarks.note(f"{name!r} was taken as {alike[0]}", where)
                name = alike[0]
            if name not in reader.live.actions:
                reader.remarks.leave_out(f"{name!r} is not an action of the config", where)
                continue
            try:
                yield _identity(found, name), reader.read(found, reader.live.actions[name], where)
            except Unreadable as error:
                bad(where, error)


def _alike(name: str, live: LiveConfig) -> list[str]:
    return [known for known in live.actions if plain(known) == plain(name).rstrip(".")]


def _identity(found: FoundCall, name: str) -> str | None:
    """A key to recognise a repeat by. Each request in a chat log repeats the conversation so far."""
    if len(found.id or "") < _SHORTEST_UNIQUE_ID:
        return None
    return ascii((found.id, name, found.record.get(found.keys.get("args", ""))))


def with_facts(
    calls: Iterable[PastCall], live: LiveConfig, remarks: Remarks, *, fetch: bool
) -> Iterator[PastCall]:
    with asyncio.Runner() as runner:
        try:
            for number, call in enumerate(calls):
                if call.settled or call.steps[0].facts is not None:
                    yield call
                elif fetch:
                    remarks.note("facts were fetched now, and may have been others then", call.where)
                    yield runner.run(_inspected(call, live, f"backtest_{number}"))
                else:
                    remarks.note("no facts, so `inspect` might have refused it (--inspect)", call.where)
                    yield call
        finally:
            runner.run(live.connections.close())


async def _inspected(call: PastCall, live: LiveConfig, key: str) -> PastCall:
    if call.action in live.config.unset:
        raise live.config.unset[call.action]
    action, request = live.actions[call.action], call.steps[0].request
    hook_call = Call(
        proposal_id=key,
        action=action.name,
        args=request.model_copy(deep=True).args,
        idempotency_key=key,
        expected_version=None,
        requester=call.requester,
        requester_roles=sorted(live.directory.roles_of(call.requester)),
        on_behalf_of=request.on_behalf_of,
        on_behalf_of_roles=sorted(live.directory.roles_of(request.on_behalf_of or "")),
        not_after=datetime.now(UTC) + action.timeout,
    )
    masking = masking_for(live, action.name, Masking(), request.args)
    try:
        found = await action.inspection(hook_call)
    except Outage as outage:
        return replace(
            call, settled=Judgement("not_judged", masking.hide(f"it can't be inspected: {outage}"))
        )
    step = PastStep(request, found.facts, found.refuse) if found else PastStep(request, {})
    return replace(call, steps=(step,), masking=masking)
