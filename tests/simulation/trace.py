"""All that happened in a run, and the part of it that explains one finding."""

from dataclasses import dataclass, field

_SHOWN_DATA = ("status", "claim", "attempt", "decision", "acting_for", "via", "cause", "code", "step")
_LEAD_SECONDS = 6


@dataclass
class Trace:
    lines: list[tuple[float, str, str | None, str]] = field(default_factory=list)

    def add(self, at, who, proposal_id, what):
        if not isinstance(what, str):
            data = ", ".join(f"{name} {what.data[name]}" for name in _SHOWN_DATA if what.data.get(name))
            by = f" by {what.sender.actor}" * (what.sender.actor != "system")
            what = f"commits `{what.type}`{by}" + (f" ({data})" if data else "")
        self.lines.append((at, who, proposal_id, what))

    def about(self, ids=None):
        """The lines about these proposals, and what befell the whole gate meanwhile. None gives all."""
        times = [at for at, _, about, _ in self.lines if ids is None or about in ids] or [0]
        return "\n".join(
            f"{at:9.3f}  {who:10} {(about or '')[:8]:8}  {what}"
            for at, who, about, what in self.lines
            if ids is None or about in ids or (about is None and times[0] - _LEAD_SECONDS <= at <= times[-1])
        )
