"""What a run leaves for the checker. Times are seconds since its start, by the ledger's clock."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from simulation.loop import START

FINAL = (
    *("succeeded", "failed", "denied", "rejected", "expired", "withdrawn", "superseded", "stale"),
    *("partial", "answered", "errored"),
)


@dataclass
class Exchange:
    """One thing that a client wanted, however often it had to send it.

    `answer` is "ok", "accepted" for a 202, a refusal's code, or None if it never got one.
    """

    actor: str
    verb: str
    proposal: str | None
    said: dict
    sent_at: float
    answer: str | None = None
    answered_at: float | None = None
    told: dict = field(default_factory=dict)
    had_a_silent_try: bool = False

    @property
    def may_have_counted(self):
        return self.had_a_silent_try or self.answer in ("ok", "accepted", None)


@dataclass
class Call:
    """A call of `execute`, or a requester's own use of its permit."""

    key: str
    args: dict
    began_at: float
    heard_a_success: object = None  # the process that the reply reached


@dataclass(frozen=True)
class Payment:
    key: str
    args: dict
    at: float
    receipt: str


@dataclass(frozen=True)
class Edit:
    """`version` is the name of one in `rules`, "broken" or "missing"."""

    file: str
    version: str
    at: float


@dataclass(frozen=True)
class Event:
    seq: int
    type: str
    actor: str
    at: float
    data: dict


@dataclass(frozen=True)
class Entry:
    """A proposal in the ledger."""

    id: str
    state: dict
    events: list[Event]
    messages: list[tuple[str, str | None]]  # the actor and the kind of each

    @property
    def status(self):
        return self.state["status"]

    @property
    def args(self):
        return self.state["request"]["args"]

    def find(self, *types):
        return [event for event in self.events if event.type in types]


@dataclass
class Evidence:
    exchanges: list[Exchange] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    payments: list[Payment] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    order_changes: list[tuple[str, float]] = field(default_factory=list)
    lost_workflows: set[str] = field(default_factory=set)
    must_succeed: list[str] = field(default_factory=list)  # proposed and approved in the calm
    owed_signals: list[str] = field(default_factory=list)
    ledger: dict[str, Entry] = field(default_factory=dict)
    gate_events: list[Event] = field(default_factory=list)

    def read_ledger(self, database):
        """With plain SQL, past all of Signoff's code."""
        events, messages = defaultdict(list), defaultdict(list)
        query = "SELECT chain, seq, type, actor, at, data FROM events ORDER BY seq"
        for chain, seq, type, actor, at, data in database.execute(query):
            events[chain].append(Event(seq, type, actor, seconds_of(at), json.loads(data)))
        query = "SELECT proposal_id, actor, json_extract(envelope, '$.kind') FROM messages"
        for proposal_id, *message in database.execute(query):
            messages[proposal_id].append(tuple(message))
        for id, state in database.execute("SELECT id, state FROM proposals ORDER BY seq"):
            self.ledger[id] = Entry(id, json.loads(state), events[id], messages[id])
        self.gate_events = events["gate"]
        self.owed_signals = [id for (id,) in database.execute("SELECT proposal_id FROM signals")]


def seconds_of(text):
    return (datetime.fromisoformat(text) - START).total_seconds()
