"""One run: a storm of work and faults, a calm in which everything must end, and the check."""

import asyncio
import hashlib
import tempfile
import traceback
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random

from temporalio.exceptions import ApplicationError

from signoff.actions.definition import Outage
from signoff.config.live import OutOfDate
from signoff.model.bodies import PauseBody
from signoff.model.errors import LedgerDown, SignoffError
from simulation import checker, rules
from simulation.checker import Finding
from simulation.clients import Clients
from simulation.evidence import FINAL, Edit, Evidence
from simulation.faults import AsPlaced, ByDice
from simulation.gate import DATABASE, Gate, Node, simulated_surroundings
from simulation.loop import OWNER, Loop, Process
from simulation.provider import ACTIONS, Provider
from simulation.temporal import Temporal
from simulation.trace import Trace
from simulation.weather import Weather
from simulation.work import Orderly, Work

STORIES = 80  # in one run; with their revisions, steps and questions they make about 120 proposals
_CALM_SECONDS = 900
_EXPECTED = (LedgerDown, SignoffError, ApplicationError, OutOfDate, Outage, TimeoutError, ConnectionError)


@dataclass(frozen=True)
class Result:
    findings: list[Finding]
    trace: Trace
    evidence: Evidence
    struck: Counter
    seconds: float  # simulated
    fingerprint: str  # of the whole trace, and so of all that happened


def by_seed(seed):
    dice = Random(seed)
    world = World(dice, ByDice(dice))

    async def storm():
        work, told = Work(world), []
        weather = asyncio.create_task(Weather(world, work.orders).blow())
        pace = dice.choice((0.7, 1.5, 4))
        for number in range(STORIES):
            told.append(asyncio.create_task(work.story(number)))
            await asyncio.sleep(dice.expovariate(pace))
        world.verify()  # while much is under way
        await asyncio.sleep(20)
        world.begin_the_calm()
        await asyncio.gather(weather, *told)
        await asyncio.sleep(30)  # for the last freeze or restart
        await Weather(world, []).set_pause("pause", PauseBody())
        proving = asyncio.gather(*(Orderly(world).story(action, action) for action in ACTIONS))
        await asyncio.sleep(3)
        await Weather(world, []).set_pause("resume", PauseBody())
        world.evidence.must_succeed += [answer and answer.state.id for answer in await proving]

    return world.run(storm, apis=2, workers=dice.choice((2, 3)))


def by_placement(action, placement):
    """One proposal, with the faults of `placement`. Also gives the places that it passed."""
    world = World(Random(0), AsPlaced(placement))
    result = world.run(lambda: Orderly(world).story(0, action), apis=1, workers=2)
    return result, world.faults.passed


@cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="signoff-simulation-")


class World:
    def __init__(self, dice, faults):
        self.loop, self.faults, self.folder = Loop(dice), faults, Path(_folder().name)
        self.evidence, self.trace, self._flaws = Evidence(), Trace(), []
        self.clients, self.temporal = Clients(self), Temporal(self)
        self.provider = self.loop.provider = Provider(self)

    def say(self, proposal_id, what):
        self.trace.add(self.loop.time(), getattr(OWNER.get(), "name", ""), proposal_id, what)

    def fault_at(self, place, proposal_id, weight=1):
        if fault := self.faults.at(place, weight):
            self.say(proposal_id, f"FAULT, {place}: {fault}")
        return fault

    async def upset(self, place, proposal_id):
        """A place where the process that is running may crash or freeze."""
        if isinstance(node := OWNER.get(), Node) and (fault := self.fault_at(place, proposal_id)):
            if fault == "workflow lost":  # only where a placement names it
                self.lose_the_workflow(self.temporal.runs[proposal_id])
            else:
                self.hurt(node, fault)
            await asyncio.sleep(0)

    def lose_the_workflow(self, run):
        self.evidence.lost_workflows.add(run.id)
        self.say(run.id, "its workflow is terminated")
        run.kill()

    def hurt(self, process, fault):
        if fault == "freeze":
            process.freeze(seconds := self.faults.seconds(1, 20))
            self.say(None, f"{process.name} freezes for {seconds:.1f} s")
        elif process.died_at is None:
            process.kill()
            self.say(None, f"{process.name} is killed")
            Process(self.loop, "supervisor").spawn(self.gate.restart(process))

    def edit(self, file, version):
        path = self.folder / rules.FILES[file]
        if version == "missing":
            path.unlink()
        else:
            path.write_text(f"[{self.loop.time()}" if version == "broken" else rules.text_of(file, version))
        self.evidence.edits.append(Edit(file, version, self.loop.time()))
        self.say(None, f"the {file} is now: {version}")

    def begin_the_calm(self):
        self.faults.is_calm = True
        self.say(None, "the calm begins")

    def run(self, storm, apis, workers):
        with simulated_surroundings(self.loop):
            try:
                self.loop.run_until_complete(self._live(storm, apis, workers))
                self.verify()
                self.evidence.read_ledger(DATABASE)
                findings = [*self._crashes(), *checker.check(self.evidence), *self._flaws]
                trace = Trace(self.trace.lines.copy())
                fingerprint = hashlib.sha256(repr(trace.lines).encode()).hexdigest()[:16]
                return Result(
                    findings, trace, self.evidence, self.faults.struck.copy(), self.loop.time(), fingerprint
                )
            finally:
                self.faults.is_calm = True
                self.loop.close()

    async def _live(self, storm, apis, workers):
        for file in rules.FILES:
            self.edit(file, "usual")
        self.gate = Gate(self, apis, workers)
        self.temporal.spawn(self.temporal.keep_sweeping())
        settling = asyncio.create_task(Work(self).keep_settling())
        _, self._still_waiting = await asyncio.wait([asyncio.create_task(storm())], timeout=_CALM_SECONDS)
        self.begin_the_calm()
        # A slow provider or a frozen worker may still have something to say.
        quiet_since, deadline = self.loop.time(), self.loop.time() + _CALM_SECONDS
        while self.loop.time() < min(quiet_since + self._longest_delay(), deadline):
            await asyncio.sleep(1)
            quiet_since = self.loop.time() if self._has_open_work() else quiet_since
        settling.cancel()

    def _longest_delay(self):
        return 45 if self.faults.struck else 1

    def _has_open_work(self):
        is_open = f"SELECT 1 FROM proposals WHERE status NOT IN {FINAL} UNION ALL SELECT 1 FROM signals"
        return DATABASE.execute(is_open).fetchone()

    def _crashes(self):
        unexpected = (error for error in self.loop.exceptions() if not isinstance(error, _EXPECTED))
        texts = dict.fromkeys("".join(traceback.format_exception(error, limit=-4)) for error in unexpected)
        stuck = [Finding("P6", None, "a client was still waiting after the calm")] * len(self._still_waiting)
        return [*(Finding("crash", None, text) for text in texts), *stuck]

    def verify(self):
        self._flaws += [Finding("P9", *found.split(": ", 1)) for found in self.gate.verify()]
