"""Count remarks about rows in bounded memory, however many rows there are."""

from dataclasses import dataclass, field

from signoff.model.values import JsonObject

_MOST_KINDS = 100


class Tally:
    """How often each thing was seen, and where first."""

    def __init__(self) -> None:
        self._found: dict[str, JsonObject] = {}

    def add(self, what: str, where: str) -> None:
        if (what := what[:400]) not in self._found:
            what = "(others)" if len(self._found) >= _MOST_KINDS else what
            self._found.setdefault(what, {"what": what, "count": 0, "first": where})
        self._found[what]["count"] += 1

    def listed(self) -> list[JsonObject]:
        return sorted(self._found.values(), key=lambda found: (-found["count"], found["what"]))


@dataclass
class Remarks:
    """What was left out or assumed while reading calls. The report lists all of it."""

    left_out: Tally = field(default_factory=Tally)
    notes: Tally = field(default_factory=Tally)

    def leave_out(self, why: str, where: str) -> None:
        self.left_out.add(why, where)

    def note(self, what: str, where: str) -> None:
        self.notes.add(what, where)
