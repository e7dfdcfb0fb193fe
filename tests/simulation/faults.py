"""The places where something can go wrong, and two ways to choose what does: by dice, or by a list."""

from collections import Counter

_OF_A_PROCESS = {"crash": 0.001, "freeze": 0.002}
# For each place, its faults and how often each strikes in an average run.
PLACES = {
    "before a commit": {"fails": 0.01, **_OF_A_PROCESS},
    "after a commit": {"answer lost": 0.02, **_OF_A_PROCESS},
    "write": {"repeated later": 0.02},
    "before a provider call": {"crash": 0.003, "freeze": 0.005},
    "after a provider call": {"crash": 0.003, "freeze": 0.005},
    "execute": {
        "unreachable": 0.12,
        "refuses": 0.04,
        "slow to commit": 0.1,
        "slow to reply": 0.04,
        "drops the request": 0.04,
        "commits and drops its reply": 0.06,
    },
    "inspect or lookup": {"unreachable": 0.02, "slow": 0.02},
    "activity": {"runs twice": 0.03, "overlaps its retry": 0.05},
    "signal": {"lost": 0.02, "answer lost": 0.02, "repeated": 0.03, "overtaken": 0.08},
    "request": {"answer lost": 0.02},
}
# These come by the clock, so many times in a second.
WEATHER = {
    "policy edited": 0.04,
    "directory edited": 0.04,
    "files hang": 0.05,
    "pause": 0.03,
    "clock skew": 0.02,
    "order changed": 0.1,
    "Temporal freezes": 0.005,
    "workflow lost": 0.1,
    "workflow continues as new": 0.05,
}


class Faults:
    def __init__(self):
        self.struck, self.is_calm = Counter(), False

    def at(self, place, weight=1):
        """The fault that strikes here now, if any. `weight` makes one likelier."""
        if fault := None if self.is_calm else self._choose(place, weight):
            self.struck[f"{place}: {fault}"] += 1
        return fault


class ByDice(Faults):
    """Each run has its own mix, with some faults missing and others frequent, which reaches rarer states."""

    def __init__(self, dice):
        super().__init__()
        self._dice = dice

        def mixed(rates):
            return {fault: rate * dice.choice((0, 0.5, 0.5, 1, 1, 2, 5)) for fault, rate in rates.items()}

        self._rates, self.weather = {place: mixed(rates) for place, rates in PLACES.items()}, mixed(WEATHER)

    def seconds(self, least, most):
        return self._dice.uniform(least, most)

    def _choose(self, place, weight):
        roll = self._dice.random() / weight
        for fault, rate in self._rates[place].items():
            if (roll := roll - rate) < 0:
                return fault
        return None


class AsPlaced(Faults):
    """`placement` maps a place's position in the run to its fault. Each fault lasts as long as it can."""

    def __init__(self, placement):
        super().__init__()
        self.placement, self.passed, self.weather = placement, [], {}

    def seconds(self, least, most):
        return most

    def _choose(self, place, weight):
        self.passed.append(place)
        return self.placement.get(len(self.passed) - 1)
