"""One run: the storm, the calm, and the check."""

import asyncio
import random
import time
from collections import Counter
from contextlib import suppress

import httpx

from chaos import checker, ledger, recovery
from chaos.checker import Finding
from chaos.clients import Clients
from chaos.cluster import Broken, Cluster, until
from chaos.network import Network
from chaos.provider import Provider
from chaos.script import BLACKOUT, REFUSE_POSTGRES, REFUSE_PROVIDER, WITH_LOOKUP

_CASES_AT_ONCE = 24
_SECONDS_BETWEEN_CASES = 0.05
_CALM_SECONDS = 240  # a lookup that has long been inconclusive is repeated once a minute


class Run:
    def __init__(self, script, seed, folder, guard_off):
        self.script, self.seed, self.folder, self.guard_off = script, seed, folder, guard_off
        self.struck, self.deaths, self.findings, self.entries = Counter(), [], [], []
        self._dice, self._seats = random.Random(seed), asyncio.Semaphore(_CASES_AT_ONCE)
        self._began, self._playing, self._settled = time.monotonic(), [], set()
        self._outages = []

    @property
    def seconds(self):
        return time.monotonic() - self._began

    async def go(self):
        with (
            Provider(self.script.cases) as self.provider,
            Network(self.script) as self.network,
            Cluster(self.folder) as self.cluster,
        ):
            async with (
                asyncio.timeout(600 + 2 * len(self.provider.cases)),
                httpx.AsyncClient(timeout=30, trust_env=False) as http,
                asyncio.TaskGroup() as self._tasks,
            ):
                watching = self._tasks.create_task(self.cluster.watch())
                await self.cluster.start(self.provider, self.network, self.guard_off)
                self.clients = Clients(http, self.cluster.urls, self.cluster.project.tokens, self.seed)
                await self._storm()
                await self._calm()
                await self._audit()
                watching.cancel()

    def _say(self, text):
        print(f"{self.seconds:6.1f} s  {text}", flush=True)

    async def _storm(self):
        self._say("storm")
        opening, calls = self.script.opening, self.provider.calls
        await self._feed(opening)
        await until(lambda: all(calls[case.order, "execute"] for case in opening), "the first effects")
        for case in self.script.losses:  # one by one, since a lost answer is lost to a whole transaction
            await self._feed([case])
            await self._until_its_answer_is_lost(case)
        for act in self.script.acts:
            await self._feed([*act.before, act.bait])
            held = await until(lambda act=act: self.provider.held.get(act.bait.order), act.bait.order)
            await asyncio.gather(self._strike(act, *held), self._feed(act.after))
        await asyncio.gather(*self._playing)

    async def _feed(self, cases):
        for case in cases:
            await self._begin(self.clients.play, case)
            await asyncio.sleep(_SECONDS_BETWEEN_CASES)

    async def _begin(self, work, *args):
        await self._seats.acquire()
        self._playing.append(task := self._tasks.create_task(work(*args)))
        task.add_done_callback(lambda _: self._seats.release())

    async def _until_its_answer_is_lost(self, case):
        with suppress(Broken):  # the check will find it missing
            await until(lambda: self.network.has_lost(case.lost_answer, case.order), case.order)

    async def _strike(self, act, bait_id, release):
        if act.strike is None:
            return release.set()
        self._say(f"{act.strike}, after {len(self._playing)} proposals")
        if act.strike == REFUSE_PROVIDER:
            await self._refuse_provider(act, release)
        elif act.strike == REFUSE_POSTGRES:
            await self._refuse_postgres(act, bait_id, release)
        else:
            await self._crash(act, bait_id, release)
        # So that the next strike has no part in the time that this one takes to mend.
        with suppress(Broken):  # the check will find it open
            await until(lambda: bait_id not in [id for id, *_ in self._open()], act.bait.order, every=0.5)
        return None

    async def _refuse_provider(self, act, release):
        """It counts only if an attempt ended as `not_sent`."""
        at = time.time()
        self.network.provider.refuse()
        self._outages.append((at, time.time()))  # a connection that was not yet accepted has been reset
        release.set()
        await self._feed([act.refused])
        await asyncio.gather(self._until_its_answer_is_lost(act.refused), asyncio.sleep(act.down_seconds))
        self.network.provider.accept()
        self.struck[act.strike] += self.network.has_lost("not_sent", act.refused.order)

    async def _refuse_postgres(self, act, bait_id, release):
        """It counts only if the worker that has the bait's reply could not record it."""

        def was_noticed():
            lines = (line for worker in self.cluster.workers for line in worker.lines())
            return ("reply.not_recorded", bait_id) in ((line["event"], line["proposal_id"]) for line in lines)

        at = time.time()
        self.network.postgres.cut()
        release.set()
        await asyncio.sleep(act.down_seconds)
        with suppress(Broken):  # the check will find it missing
            self.struck[act.strike] += await until(was_noticed, "a reply that waits", every=0.5)
        self.network.postgres.accept()
        self._outages.append((at, time.time()))

    async def _crash(self, act, bait_id, release):
        victims = await self._victims(act.strike, bait_id)
        at = time.time()
        for victim in victims:
            victim.kill()
        self.struck[act.strike] += 1
        if act.strike == "kill worker":
            self.deaths.append(recovery.Death(at, recovery.attempts_in(victims[0].lines())))
        await asyncio.sleep(act.down_seconds / 2)
        release.set()  # the reply goes to a dead worker, or to one with no ledger or no Temporal
        await asyncio.sleep(act.down_seconds / 2)
        await self.cluster.revive(*victims)
        self._outages.append((at, time.time()))

    async def _victims(self, strike, bait_id):
        def has_claimed_it(worker):
            return any(id == bait_id for id, *_ in recovery.attempts_in(worker.lines()))

        cluster = self.cluster
        if strike == "kill worker":
            return await until(
                lambda: list(filter(has_claimed_it, cluster.workers)), f"the worker that claimed {bait_id}"
            )
        return {
            "kill api": [self._dice.choice(cluster.apis)],
            "kill temporal": [cluster.temporal],
            "restart postgres": [cluster.postgres],
            BLACKOUT: cluster.processes,
        }[strike]

    def _open(self):
        return ledger.open_proposals(self.cluster.postgres.url)

    async def _calm(self):
        self._say("calm")
        self.provider.calm = self.network.calm = True
        for late in self.clients.for_the_calm:
            await self._begin(self.clients.move, *late)
        deadline = time.monotonic() + _CALM_SECONDS
        while time.monotonic() < deadline:
            await asyncio.gather(*self._playing)
            if still_open := await asyncio.to_thread(self._open):
                await self._settle(still_open)
            elif not any(self.provider.busy.values()) and not self._awaits_a_verdict():
                return
            await asyncio.sleep(0.5)

    async def _settle(self, still_open):
        """The operator's part. What a lookup can tell Signoff, it must find out by itself."""
        for proposal_id, order, status in still_open:
            if status != "unknown" or order in self._settled or self.provider.busy[order]:
                continue
            case, paid = self.provider.cases[order], self.provider.has_paid(order)
            if case.action not in WITH_LOOKUP or not (paid or case.closes):
                self._settled.add(order)
                await self._begin(self.clients.settle, order, proposal_id, paid)

    def _awaits_a_verdict(self):
        """A message that got a 202 may still be on its way to a proposal that has ended."""
        return any(finding.kind == checker.LOST for finding in self._check())

    def _check(self):
        books, self.entries = list(self.provider.books), ledger.entries(self.cluster.postgres.url)
        return checker.check(self.script.cases, self.clients.exchanges, books, self.entries)

    async def _audit(self):
        self._say("check")
        verified = await asyncio.to_thread(self.cluster.project.cli, "audit", "verify")
        self.verified = (verified.stdout + verified.stderr).strip()
        self.findings = self._check()
        if verified.returncode != 0:
            self.findings.append(Finding("broken proof", "audit verify", self.verified))
        injected = self.struck + self.provider.injected + self.network.injected
        self.findings += checker.never_injected(self.script.faults, injected)
        self.recoveries = recovery.seconds_to_recover(self.deaths, self.entries)
        executed = {
            order for (order, hook), calls in self.provider.calls.items() if hook == "execute" and calls
        }
        self.findings += checker.given_up(self.entries, executed, self._outages, self.network.lost_claims)
        if self.provider.crashes:
            raise Broken(f"the provider failed: {self.provider.crashes[0]}")
        if not all(recovery.seconds_to_recover([death], self.entries) for death in self.deaths):
            self.findings.append(Finding(checker.NOT_INJECTED, "kill worker", "a killed worker held no work"))
