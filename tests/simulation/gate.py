"""Signoff's real code, as several APIs and workers that share one ledger."""

import asyncio
import sqlite3
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import sqlalchemy as sa
from temporalio import activity

from signoff.activities.background import SweepActivity
from signoff.activities.proposal import ProposalActivities
from signoff.config import files, policy_files
from signoff.config.live import POLL_SECONDS, LiveConfig
from signoff.ledger.locks import NOTHING
from signoff.ledger.reader import Reader
from signoff.ledger.store import Ledger
from signoff.ledger.verify import verify
from signoff.model.envelope import SigningKey
from signoff.model.errors import LedgerDown, SetupError
from signoff.service.core import Service
from signoff.service.door import Door
from signoff.service.sweep import Sweep
from signoff.service.waking import Waker
from simulation import rules
from simulation.loop import Process, moment
from simulation.temporal import SimulatedClient, WorkflowApi

_KEY = SigningKey()
# One connection is enough, since a transaction runs from its beginning to its end in one step.
DATABASE = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
_ENGINE = sa.create_engine("sqlite://", creator=lambda: DATABASE, poolclass=sa.StaticPool)
_CONNECTION = _ENGINE.connect()  # taking it from the pool each time would be a tenth of a run
_WITH_A_MONOTONIC_CLOCK = (
    "service.bulkhead",
    "service.commands",
    "service.proposing",
    "service.execution",
    "service.last_check",
    "ledger.store",
)
_RISKIEST_EVENTS = ("claimed", "retried", "not_sent", "retracted", "resumed", "absence_set")
_configs, _policies, _document = {}, {}, cache(policy_files.policy_document)


@contextmanager
def simulated_surroundings(loop):
    """Give Signoff the simulated clock, dice, database and workflow API, for one run."""
    replacements = {
        **{f"signoff.{module}.monotonic": loop.time for module in _WITH_A_MONOTONIC_CLOCK},
        "secrets.token_bytes": loop.dice.randbytes,
        "signoff.service.core._chance": loop.dice,
        "signoff.actions.threads.HookRunner.on_the_hooks_loop": lambda runner, function: function(),
        "signoff.workflows.proposal.workflow": WorkflowApi(),
        "signoff.config.live.load_config": _load_config,
        "signoff.config.live.policy_document": _document,
        "signoff.config.live.load_policy": _load_policy,
    }
    with ExitStack() as patched:
        patched.enter_context(patch("signoff.ledger.engines.create_engine", lambda *_: _ENGINE))
        DATABASE.deserialize(_empty_ledger())  # first, since only one run makes it, and that must use no dice
        for name, value in replacements.items():
            patched.enter_context(patch(name, value))
        yield


@cache
def _empty_ledger():
    Ledger("").prepare("default")
    return DATABASE.serialize()


def _load_config(path, data):
    """Parsing the same few files again would take most of a short run."""
    if (path, data) not in _configs:
        _configs[path, data] = files.load_config(path, data)
    return _configs[path, data]


def _load_policy(document, scopes, roles):
    if document not in _policies:
        _policies[document] = policy_files.load_policy(document, scopes, roles)
    return _policies[document]


class FaultyLedger(Ledger):
    """The real ledger, whose writer's thread is a timer and whose connection fails."""

    def __init__(self, node, world):
        loop = world.loop
        super().__init__("", self._trace, lambda: moment(loop.time()))
        self._node, self._world, self._away_until = node, world, 0
        self._writing._thread = SimpleNamespace(submit=lambda work: loop.call_later(loop.latency(), work))

    def now(self):
        """The process's own clock. A transaction has the database's."""
        return moment(self._world.loop.time() + self._node.skew)

    async def write(self, change, needs=NOTHING):
        written = []

        def watched(writer):
            answer = change(writer)
            written.extend(writer.written)
            self._in_this_commit.extend(writer.written)
            return answer

        try:
            return await super().write(watched)
        finally:
            if self._fault_at("write", written):
                self._node.spawn(self._repeat(change, _subject(written)))

    async def _repeat(self, change, proposal_id):
        for pause in (0.5, 1, 3, 10):
            await asyncio.sleep(pause * self._world.loop.dice.random())
            self._world.say(proposal_id or "", "sends an earlier write again")
            with suppress(Exception):
                await super().write(change)

    def _fault_at(self, place, written):
        matters_most = any(event.type in _RISKIEST_EVENTS for _, event in written)
        return self._world.fault_at(place, _subject(written), 5 if matters_most else 1)

    @contextmanager
    def reading(self):
        if self._world.loop.time() < self._away_until:
            raise LedgerDown("The database is away.")
        try:
            yield Reader(_CONNECTION)
        finally:
            _CONNECTION.rollback()

    @contextmanager
    def _transaction(self, needs):
        self._in_this_commit = []
        with super()._transaction(needs) as next_writer:
            yield next_writer
            if fault := self._fault_at("before a commit", self._in_this_commit):
                self._suffer(fault)
                raise LedgerDown("The transaction was rolled back.")  # as PostgreSQL does to a frozen client
        if fault := self._fault_at("after a commit", self._in_this_commit):
            self._suffer(fault)
            if fault == "answer lost":
                raise LedgerDown("The connection was lost.")

    def _suffer(self, fault):
        if fault in ("crash", "freeze"):
            self._world.hurt(self._node, fault)
        else:
            self._away_until = self._world.loop.time() + max(0, self._world.faults.seconds(-2, 4))

    def _trace(self, state, event):
        self._world.say(state and state.id, event)


def _subject(written):
    return next((state.id for state, _ in written if state), None)


class Node(Process):
    """One life of an API or a worker."""

    def __init__(self, world, name):
        super().__init__(world.loop, name)
        self.skew, self.files_hang_until = 0, 0
        live = LiveConfig(world.folder / rules.FILES["directory"], own_key=_KEY.public, clock=world.loop.time)
        workflows = SimulatedClient(world.temporal)
        self.service = Service(live, FaultyLedger(self, world), workflows)
        self.door = Door(self.service, _KEY, "api")
        steps = ProposalActivities(self.service)
        offered = (
            steps.receive,
            steps.abandon,
            steps.receive_with_hooks,
            steps.advance,
            SweepActivity(Sweep(self.service, workflows)).run,
        )
        self.activities = {activity._Definition.must_from_callable(each).name: each for each in offered}
        self.spawn(self._follow_the_files())
        self.spawn(self._repeat(self.service.refresh, 2))
        self.spawn(self._repeat(self.service.expire_the_overdue, 5))
        self.spawn(self._repeat(self.service.make_up_for_lost_signals, 2))
        if name.startswith("worker"):
            waker = Waker(self.service, [workflows.task_queue])
            self.spawn(self._repeat(waker.wake_the_ready, 1, waker.rest))

    async def _follow_the_files(self):
        while True:
            await asyncio.sleep(POLL_SECONDS + self.loop.latency())
            if self.loop.time() >= self.files_hang_until:
                self.service.live.poll()

    async def _repeat(self, work, seconds, rest=asyncio.sleep):
        while True:
            with suppress(LedgerDown):
                await work()
            await rest(seconds)


class Gate:
    def __init__(self, world, apis, workers):
        self._world = world
        self.apis = [Node(world, f"api-{number}") for number in range(apis)]
        self.workers = [Node(world, f"worker-{number}") for number in range(workers)]

    @property
    def nodes(self):
        return [*self.apis, *self.workers]

    async def restart(self, dead):
        """It can't start while a file is broken."""
        nodes = self.apis if dead in self.apis else self.workers
        while dead in nodes:
            await asyncio.sleep(self._world.faults.seconds(1, 4))
            with suppress(SetupError):
                nodes[nodes.index(dead)] = Node(self._world, dead.name)
                self._world.say(None, f"{dead.name} has started again")

    def verify(self):
        """The findings of `signoff audit verify`."""
        with Ledger("").reading() as reader:
            return verify(reader).findings
