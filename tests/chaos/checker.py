"""Compare what clients were told, what the provider did and what the ledger says.

It imports nothing of Signoff, and takes what was allowed from the script, so it shares none of its mistakes.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from chaos.script import APPROVERS, BRIEF_SECONDS, QUORUM, STORIES

NO_EFFECT = ("failed", "denied", "rejected", "expired", "withdrawn", "superseded", "stale")
FINAL = ("succeeded", *NO_EFFECT)

DUPLICATE = "duplicate effect"
UNAPPROVED = "unapproved effect"
LOST = "acknowledged but lost"
OPEN = "left open"
DISAGREES = "status against the books"
WRONG_ENDING = "wrong ending"
NOT_INJECTED = "fault not injected"


@dataclass(frozen=True)
class Exchange:
    """One request of a client. `code` is None if it had no answer, and `told` is the proposal in that."""

    order: str
    actor: str
    verb: str
    sent_at: float
    code: int | None
    told: dict = field(default_factory=dict)

    @property
    def refused(self):
        return self.code is not None and 400 <= self.code < 500


@dataclass(frozen=True)
class Effect:
    order: str
    key: str
    args: dict
    at: float


@dataclass(frozen=True)
class Event:
    type: str
    actor: str
    at: float
    data: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """A proposal in the ledger."""

    order: str
    id: str
    status: str
    digest: str | None
    expires_at: float
    events: list[Event]

    def find(self, type, actor=None):
        return [event for event in self.events if event.type == type and actor in (None, event.actor)]


@dataclass(frozen=True)
class Finding:
    kind: str
    about: str
    detail: str

    def __str__(self):
        return f"{self.kind}: {self.about}: {self.detail}"


def check(cases, exchanges, books, ledger):
    exchanges, books, ledger = map(_by_order, (exchanges, books, ledger))
    findings = []
    for case in cases:
        found = _check(case, exchanges.pop(case.order, []), books.pop(case.order, []), ledger[case.order])
        about = " ".join([case.order, *(entry.id for entry in ledger[case.order])])
        findings += [Finding(kind, about, detail) for kind, detail in dict.fromkeys(found)]
    return findings + [Finding(UNAPPROVED, order, "nobody proposed it") for order in books]


def given_up(ledger, executed, outages, lost_claims):
    """`failed` needs the provider's word, or a fault that may have come between the claim and the call.

    That is a strike, or a lost answer to the claim's commit: a worker sends nothing on such a claim.
    """

    def was_struck(entry):
        began, ended = (entry.find(type)[-1].at if entry.find(type) else 0 for type in ("claimed", "failed"))
        return any(began <= up and down <= ended for down, up in outages)

    excused = executed | lost_claims
    dropped = (
        one for one in ledger if one.status == "failed" and one.order not in excused and not was_struck(one)
    )
    return [
        Finding(WRONG_ENDING, one.order, "it failed, and the provider was never asked") for one in dropped
    ]


def never_injected(planned, counts):
    missing = [kind for kind in dict.fromkeys(planned) if not counts.get(kind)]
    return [Finding(NOT_INJECTED, kind, "the run shows nothing about it") for kind in missing]


def _by_order(items):
    grouped = defaultdict(list)
    for item in items:
        grouped[item.order].append(item)
    return grouped


def _check(case, exchanges, effects, entries):
    if len(effects) > 1:
        yield DUPLICATE, f"the provider paid {len(effects)} times"
    if len(entries) > 1:
        yield DUPLICATE, f"one key made {len(entries)} proposals"
    for effect in effects:
        yield from ((UNAPPROVED, why) for why in _against_the_clients(case, exchanges, effect))
    if not entries:
        acknowledged = any(exchange.code in (200, 201, 202) for exchange in exchanges)
        yield LOST if acknowledged else OPEN, "the ledger has no such proposal"
        return
    entry = entries[0]
    for effect in effects:
        yield from ((UNAPPROVED, why) for why in _against_the_ledger(case, entry, effect))
    for exchange in exchanges:
        yield from ((LOST, why) for why in _not_kept(exchange, entry))
    promised = Counter(one.actor for one in exchanges if one.code == 202 and not _is_counted(one, entry))
    for actor, count in promised.items():  # a 202 promises a verdict, which may be a refusal
        if (refusals := len(entry.find("refused", actor))) < count:
            yield LOST, f"{actor} got a 202 for {count} uncounted messages, and has {refusals} refusals"
    yield from ((WRONG_ENDING, why) for why in _against_the_clock(case, entry))
    if entry.status not in FINAL:
        yield OPEN, f"it is still {entry.status}"
    elif (entry.status == "succeeded") != bool(effects):
        yield DISAGREES, f"it is {entry.status}, and the provider has {len(effects)} payments"
    elif entry.status not in STORIES[case.story].endings:
        yield WRONG_ENDING, f"{case.story!r} can't end as {entry.status}"


def _against_the_clients(case, exchanges, effect):
    """Needs no ledger. A request that had no answer may have counted, so it counts here."""
    quorum = QUORUM.get(case.args["rule"])
    approvers = {
        one.actor
        for one in exchanges
        if one.verb == "approve" and one.actor in APPROVERS and not one.refused and one.sent_at <= effect.at
    }
    if quorum is None:
        yield "policy denies it"
    elif len(approvers) < quorum:
        yield f"{len(approvers)} of {quorum} approvals had been sent"
    if effect.args != case.args:
        yield f"it ran with {effect.args}, which is not what was proposed"
    for one in exchanges:
        if one.verb in ("reject", "withdraw") and one.code == 200:
            yield f"{one.actor} got a 200 to {one.verb} it"


def _against_the_ledger(case, entry, effect):
    claims = [event.at for event in entry.find("claimed") if event.at <= effect.at]
    if effect.key != entry.id:
        yield f"it ran under the key {effect.key}"
    if not claims:
        yield "it ran before any claim"
        return
    if claims[-1] >= entry.expires_at:
        yield "it was claimed after its deadline"
    voters = {vote.actor for vote in _votes(entry, "approve") if vote.at <= claims[-1]} & set(APPROVERS)
    if len(voters) < (quorum := QUORUM.get(case.args["rule"], 0)):
        yield f"the ledger had {len(voters)} of {quorum} votes at the claim"


def _against_the_clock(case, entry):
    for receipt in entry.find("received") if case.args["rule"] == "brief" and entry.digest else ():
        if abs(entry.expires_at - receipt.at - BRIEF_SECONDS) > 0.001:
            yield f"its deadline is {entry.expires_at - receipt.at:.1f} s after its receipt"
    if any(event.at < entry.expires_at for event in entry.find("expired")):
        yield "it expired before its deadline"


def _votes(entry, decision, actor=None):
    wanted = (decision, entry.digest)
    return [v for v in entry.find("voted", actor) if (v.data.get("decision"), v.data.get("digest")) == wanted]


def _not_kept(exchange, entry):
    told, actor, verb = exchange.told, exchange.actor, exchange.verb
    for name in ("id", "digest"):
        if told.get(name) not in (None, getattr(entry, name)):
            yield f"{actor} was told the {name} {told[name]}"
    if told.get("status") in FINAL and told["status"] != entry.status:
        yield f"{actor} was told {told['status']}, and it is {entry.status}"
    if exchange.code == 200 and not _is_counted(exchange, entry):
        yield f"{actor} got a 200 to {verb} it, which the ledger doesn't bear out"


def _is_counted(exchange, entry):
    if (verb := exchange.verb) in ("propose", "read"):
        return True
    if verb == "withdraw":
        return entry.status == "withdrawn"
    if verb == "settle":  # a lookup may have come to the same ending first
        return entry.status in FINAL
    return _votes(entry, verb, exchange.actor) and (verb == "approve" or entry.status == "rejected")
