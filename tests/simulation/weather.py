"""What befalls the gate by the clock: edits, pauses, absences, skew and lost workflows."""

import asyncio

from signoff.model.bodies import AbsenceBody, PauseBody
from signoff.service import commands, delegation
from simulation import rules
from simulation.loop import moment
from simulation.provider import ACTIONS

_SECONDS_BETWEEN_EDITS = 6  # a version that is followed by a broken one sooner may never be seen


class Weather:
    def __init__(self, world, orders):
        self._world, self._dice, self._orders = world, world.loop.dice, orders

    async def blow(self):
        """Until the calm, and until all that it has begun is undone."""
        kinds = {
            "policy edited": lambda: self._edit("policy"),
            "directory edited": lambda: self._edit("directory"),
            "files hang": self._hang_the_files,
            "pause": self._pause,
            "clock skew": self._skew_a_clock,
            "order changed": self._change_an_order,
            "Temporal freezes": self._freeze_temporal,
            "workflow lost": self._lose_a_workflow,
            "workflow continues as new": self._lengthen_a_history,
        }
        rates = self._world.faults.weather
        loops = [self._repeat(kinds[name], rate, name) for name, rate in rates.items() if rate]
        await asyncio.gather(*loops, self._repeat(self._delegate, 0.1, None))

    async def _repeat(self, event, rate, name):
        faults = self._world.faults
        while not faults.is_calm:
            await asyncio.sleep(1)
            if self._dice.random() < rate and not faults.is_calm:
                faults.struck.update([name] if name else [])
                await event()

    async def _edit(self, file):
        good = [name for name in rules.VERSIONS[file] if name != "usual"]
        trouble = self._dice.choice(([], [], [], ["broken"], ["missing"]))
        for version in (*self._dice.sample(good, self._dice.choice((0, 1, 1, 1))), *trouble, "usual"):
            self._world.edit(file, version)
            await asyncio.sleep(self._dice.uniform(_SECONDS_BETWEEN_EDITS, 15))

    async def _hang_the_files(self):
        node, seconds = self._dice.choice(self._world.gate.nodes), self._dice.uniform(2, 30)
        node.files_hang_until = self._world.loop.time() + seconds
        self._world.say(None, f"{node.name} can't read its files for {seconds:.1f} s")
        await asyncio.sleep(seconds)

    async def _pause(self):
        scope = PauseBody(action=self._dice.choice((None, *ACTIONS)))
        for verb in ("pause", "resume") * self._dice.choice((1, 2)):
            await self.set_pause(verb, scope)
            await asyncio.sleep(self._dice.uniform(2, 10) if verb == "pause" else self._dice.random())

    async def set_pause(self, verb, scope):
        def call(door):
            return commands.set_pause(door, "operator", scope, paused=verb == "pause")

        await self._world.clients.request("operator", verb, None, {"action": scope.action}, call)

    async def _delegate(self):
        world, delegate = self._world, self._dice.choice(("deputy", "deputy", "lead2", "everything"))
        body = AbsenceBody(ends=moment(world.loop.time() + 3600).isoformat(), delegate=delegate)
        said = {"delegate": delegate}
        if made := await world.clients.request(
            "lead", "go away", None, said, lambda door: delegation.add(door, "lead", body)
        ):
            await asyncio.sleep(self._dice.uniform(5, 30))
            await world.clients.request(
                "lead", "come back", None, said, lambda door: delegation.end(door, "lead", made[0].id)
            )

    async def _skew_a_clock(self):
        victim = self._dice.choice([*self._world.gate.nodes, self._world.temporal])
        victim.skew = self._dice.choice((-30, -3, 3, 30))
        self._world.say(None, f"the clock of {victim.name} is off by {victim.skew} s")
        await asyncio.sleep(self._dice.uniform(5, 20))
        victim.skew = 0

    async def _change_an_order(self):
        if self._orders:
            self._world.provider.change(self._dice.choice(self._orders[-10:]))

    async def _freeze_temporal(self):
        self._world.hurt(self._world.temporal, "freeze")

    async def _lose_a_workflow(self):
        if runs := list(self._world.temporal.runs.values()):
            self._world.lose_the_workflow(self._dice.choice(runs))

    async def _lengthen_a_history(self):
        if runs := list(self._world.temporal.runs.values()):
            self._dice.choice(runs).has_a_long_history = True
