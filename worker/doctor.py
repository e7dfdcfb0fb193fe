"""What `signoff doctor` looks at. It changes nothing."""

from collections.abc import AsyncIterator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from temporalio.service import RPCError

from signoff.config.keys import lost_key, read_key, require_the_default_key
from signoff.config.live import LiveConfig
from signoff.config.places import SHOP_CONFIG, DevAccess
from signoff.ledger import engines, heartbeats, migrations, tokens
from signoff.ledger.reader import Reader
from signoff.ledger.scim_records import ScimRecords
from signoff.ledger.store import Ledger
from signoff.model.directory import Key
from signoff.model.durations import spell_duration
from signoff.model.errors import SetupError, SignoffError, suggest
from signoff.worker import history_keys
from signoff.worker.assembly import connect
from signoff.workflows import wire


@dataclass(frozen=True)
class Finding:
    part: str
    level: Literal["ok", "warning", "failed"]
    detail: str


async def examine(config: Path, state: Path) -> list[Finding]:
    try:
        live = LiveConfig(config, state)
    except SetupError as error:
        return [Finding("config", "failed", str(error))]
    counts = f"{len(live.actions)} actions and {len(live.policy.source)} rules"
    counts += ", of the example shop" * (config == SHOP_CONFIG)
    unset = [] if config == SHOP_CONFIG else _unset_variables(live)  # `signoff dev` sets the shop's
    found = [Finding("config", "ok", counts), *unset, *_signing_key(live, state), *_ledger(live, state)]
    return found + [finding async for finding in _temporal(live, state)]


def _unset_variables(live: LiveConfig) -> Iterator[Finding]:
    for error in dict.fromkeys(map(str, live.config.unset.values())):
        yield Finding("environment", "warning", f"{error}; the processes that use it won't start")


def _signing_key(live: LiveConfig, state: Path) -> Iterator[Finding]:
    active = [key for key in live.directory.api_keys if key.status == "active"]
    path = live.config.path_of(live.settings.signing_key) if live.settings.signing_key else None
    try:
        require_the_default_key(live.config, state)
        if not active or (path and path.exists() and read_key(path).public not in active):
            raise SetupError(
                "the API's key is not listed as active in `api_keys`, so workers would ignore it"
            )
        yield Finding("signing key", "ok", f"{len(active)} active")
    except SetupError as error:
        yield Finding("signing key", "failed", str(error))


def _ledger(live: LiveConfig, state: Path) -> Iterator[Finding]:
    url = live.config.ledger_url(state)
    try:
        if url.startswith("sqlite:///") and not Path(url.removeprefix("sqlite:///")).exists():
            raise SetupError("there is none yet; run `signoff migrate`")
        with closing(Ledger(url)) as ledger, ledger.reading() as reader:
            if not migrations.is_current(reader.connection):
                raise SetupError("it is empty, or in an older format; run `signoff migrate`")
            if (name := reader.setting("deployment")) != live.settings.deployment:
                raise SetupError(f"it belongs to the deployment {name!r}, not {live.settings.deployment!r}")
            yield Finding(
                "ledger", "ok", f"{reader.connection.dialect.name}, with {reader.last_position()} events"
            )
            history_keys.check(reader, live.settings.temporal.encryption)
            require_the_signer(live, state, reader)
            yield from _within(live, reader, engines.clock_of(reader.connection))
            yield from _groups(live, reader)
    except SetupError as error:
        yield Finding("ledger", "failed", str(error))


def require_the_signer(live: LiveConfig, state: Path, reader: Reader) -> None:
    """The state folder may have been lost as a whole, while the ledger was elsewhere."""
    signer = None if live.settings.signing_key else reader.signer_of_the_oldest_open()
    if signer and Key(public_key=signer).id not in live.directory.keys:
        raise lost_key(state, signer)


def _within(live: LiveConfig, reader: Reader, now: datetime) -> Iterator[Finding]:
    if (skew := abs(datetime.now(UTC) - now)) > timedelta(seconds=2):
        yield Finding("clock", "warning", f"this machine and the database differ by {spell_duration(skew)}")
    if engines.is_read_only(reader.connection):
        yield Finding("ledger", "failed", "it is read-only: a standby, or set to be so")
    if not engines.waits_for_the_disk(reader.connection):
        yield Finding("ledger", "failed", "synchronous_commit is off, so a crash could lose a claim")
    alive = heartbeats.alive(reader, now)
    for queue in live.queues:
        yield Finding("workers", "ok" if alive[queue] else "failed", f"{alive[queue] or 'none'} on {queue}")
    if unknown := reader.backlog(now).unknown:
        yield Finding("outcomes", "warning", f"{unknown} unknown; see `signoff list --status unknown`")
    for pause in reader.pauses():
        yield Finding("pauses", "warning", f"{pause.action or 'everything'} is paused by {pause.by}")
    for token in tokens.listed(reader):
        if token.holds_at(now) and not token.holds_at(now + timedelta(days=14)):
            yield Finding(
                "tokens", "warning", f"{token.id} of {token.name} expires on {token.expires_at:%Y-%m-%d}"
            )


def _groups(live: LiveConfig, reader: Reader) -> Iterator[Finding]:
    """SCIM must accept any group, so a misspelt one gives no role and no error."""
    if live.settings.scim is None:
        return
    (records := ScimRecords(live.settings.deployment)).catch_up(reader, live.directory.api_keys)
    groups = {each.label: each for each in records.by_id.values() if each.kind == "Group" and each.resource}
    users = {each.id for each in records.by_id.values() if each.kind == "User"}
    for name in live.settings.scim.roles:
        if (group := groups.get(name.casefold())) is None:
            hint = suggest(name.casefold(), groups)
            yield Finding("groups", "warning", f"the identity provider has sent no group {name!r}{hint}")
        elif others := sorted(map(str, group.members - users)):
            yield Finding(
                "groups", "warning", f"{name!r} lists what is no user's id: {', '.join(others[:5])}"
            )


async def _temporal(live: LiveConfig, state: Path) -> AsyncIterator[Finding]:
    settings = live.settings.temporal
    with suppress(SetupError):  # unless a `signoff dev` runs here, with a server of its own
        settings = settings.model_copy(update={"address": DevAccess.load(state).temporal})
    temporal = await connect(settings, lazy=True)
    client = temporal.client
    where = f"{temporal.address}, namespace {client.namespace}"
    try:
        kept = await temporal.retention()
    except SignoffError as error:
        yield Finding("temporal", "failed", f"{where}: {str(error.__cause__) or 'no answer'}")
        return
    is_brief = kept < timedelta(days=7)
    advice = "; a restore can be reconciled only within that" * is_brief
    yield Finding(
        "temporal", "warning" if is_brief else "ok", f"{where}, keeping {spell_duration(kept)}{advice}"
    )
    try:
        sweep = await client.get_schedule_handle(f"{wire.SWEEP}.{settings.task_queue}").describe()
        paused = sweep.schedule.state.paused
        yield Finding(
            "sweep", "failed" if paused else "ok", "its schedule is paused" if paused else "scheduled"
        )
    except RPCError:
        yield Finding("sweep", "failed", "it has no schedule; a worker makes that when it starts")
