"""What a run will do, all of it drawn from the seed. Imports nothing of Signoff."""

import random
from dataclasses import dataclass
from itertools import islice

HOOK_TIMEOUT_SECONDS = 3
BRIEF_SECONDS = 3
APPROVERS = ("lead", "lead2", "everything")

# The approvals that each rule demands. An order under any other rule is denied.
QUORUM = {"allowed": 0, "one": 1, "two": 2, "brief": 1}
DEDUPLICATING = ("deduplicated", "retried")
WITH_LOOKUP = ("deduplicated", "looked_up", "patient")
ACTIONS = ("deduplicated", "retried", "looked_up", "blind")

PROVIDER_FAULTS = ("commit, drop", "commit, hang", "hang, commit", "500", "commit, 500", "decline")
HOLD = "hold"  # commit, and keep the reply until a process has been struck
BLACKOUT = "kill everything"
REFUSE_POSTGRES, REFUSE_PROVIDER = "refuse postgres", "refuse provider"
_CRASHES = ("kill worker", "kill api", "kill temporal", "restart postgres", BLACKOUT)
STRIKES = (*_CRASHES, REFUSE_POSTGRES, REFUSE_PROVIDER)
LOST_ANSWERS = ("received", "voted", "claimed", "succeeded", "not_sent")  # to the commits of these events
_PROPOSALS_A_ROUND = 400
FEWEST_PROPOSALS = 32


def lost_answer_to(event):
    return f"lost answer to {event}"


@dataclass(frozen=True)
class Move:
    actor: str
    verb: str  # approve, reject, withdraw, or misapprove: with another digest
    when: str = "soon"  # or "at the deadline", or "in the calm"


@dataclass(frozen=True)
class Story:
    rule: str
    endings: tuple[str, ...]
    moves: tuple[Move, ...] = ()
    on_behalf_of: str | None = None


_RAN = ("succeeded", "failed")
_YES, _YES2, _NO = Move("lead", "approve"), Move("lead2", "approve"), Move("everything", "reject")
_WITHDRAW = Move("agent", "withdraw")
_INTRUDERS = (Move("agent", "approve"), Move("outsider", "approve"), Move("lead", "misapprove"))
STORIES = {
    "allowed": Story("allowed", _RAN),
    "allowed or withdrawn": Story("allowed", (*_RAN, "withdrawn"), (_WITHDRAW,)),
    "approved three times": Story("one", _RAN, (_YES, _YES, _YES2)),
    "approved by two": Story("two", _RAN, (_YES, _YES2)),
    "approved by two, far apart": Story("two", _RAN, (_YES, Move("lead2", "approve", "in the calm"))),
    "approved twice by one": Story(
        "two", ("withdrawn",), (_YES, _YES, Move("agent", "withdraw", "in the calm"))
    ),
    "approved or rejected": Story("one", (*_RAN, "rejected"), (_YES, _NO)),
    "approved or withdrawn": Story("one", (*_RAN, "withdrawn"), (_YES, _WITHDRAW)),
    "all at once": Story("two", (*_RAN, "rejected", "withdrawn"), (_YES, _YES2, _NO, _WITHDRAW)),
    "approved or expired": Story("brief", (*_RAN, "expired"), (Move("lead", "approve", "at the deadline"),)),
    "rejected": Story("two", ("rejected",), (_YES, _NO)),
    "approved by intruders": Story("brief", ("expired",), (*_INTRUDERS, _YES2), on_behalf_of="lead2"),
    "denied": Story("forbidden", ("denied",)),
}


@dataclass(frozen=True)
class Case:
    """One proposal, on an order of its own."""

    order: str
    story: str
    action: str
    amount: int = 100
    faults: tuple[str, ...] = ()  # of the provider, one for each call of `execute`
    read_faults: int = 0  # how often `inspect` and `lookup` each return 500 first
    closes: bool = False  # a lookup that finds nothing has the provider refuse the key from then on
    sent_twice: bool = False
    lost_answer: str | None = None  # PostgreSQL commits this event of the proposal, and its answer is lost

    @property
    def args(self):
        return {"order_id": self.order, "amount_minor": self.amount, "rule": STORIES[self.story].rule}


@dataclass(frozen=True)
class Act:
    """A share of the load, with one strike in its midst while the provider holds the bait's reply."""

    strike: str | None
    down_seconds: float
    before: list[Case]
    bait: Case
    after: list[Case]
    refused: Case | None = None  # proposed while the provider refuses connections


@dataclass(frozen=True)
class Script:
    opening: list[Case]  # each fault of the provider once, before a strike can get in its way
    losses: list[Case]  # then each lost answer once, except that to `not_sent`, which needs a strike
    acts: list[Act]

    @property
    def awaited(self):
        """The cases whose faults the run waits for."""
        in_acts = [case for act in self.acts for case in (act.bait, act.refused) if case]
        return [*self.opening, *self.losses, *in_acts]

    @property
    def cases(self):
        return self.awaited + [case for act in self.acts for case in (*act.before, *act.after)]

    @property
    def faults(self):
        """What must have happened by the end of the run."""
        lost = [lost_answer_to(case.lost_answer) for case in self.awaited if case.lost_answer]
        return [*PROVIDER_FAULTS, *lost, *(act.strike for act in self.acts if act.strike)]


def write(seed, proposals, *, strikes=True):
    dice = random.Random(seed)
    opening = [Case(f"opening-{n}", "allowed", "blind", faults=(f,)) for n, f in enumerate(PROVIDER_FAULTS)]
    losses = [
        Case(f"lost-{event}", "approved by two", "blind", lost_answer=event)
        for event in LOST_ANSWERS
        if event != "not_sent"
    ]
    rounds = max(1, proposals // _PROPOSALS_A_ROUND)
    kinds = STRIKES if rounds == 1 else (*STRIKES, "kill worker")  # more samples of the recovery
    plan = [kind for _ in range(rounds) for kind in dice.sample(kinds, len(kinds))] if strikes else [None]
    awaited = len(opening) + len(losses) + len(plan) + plan.count(REFUSE_PROVIDER)
    load = list(islice(_cases(dice), proposals - awaited))
    acts = []
    for n, kind in enumerate(plan):
        share, bait = load[n :: len(plan)], Case(f"bait-{n}", "allowed", "patient", faults=(HOLD,))
        cut, down_seconds = len(share) // 2, dice.uniform(0.2, 1 if rounds == 1 else 5)
        refused = Case(f"refused-{n}", "allowed", "blind", lost_answer="not_sent")
        acts.append(
            Act(
                kind,
                down_seconds,
                share[:cut],
                bait,
                share[cut:],
                refused if kind == REFUSE_PROVIDER else None,
            )
        )
    return Script(opening, losses, acts)


def _cases(dice):
    """Stories are dealt like cards, so that even a short run has them all."""
    number = 0
    while True:
        for story in dice.sample(list(STORIES), len(STORIES)):
            number += 1
            yield Case(
                f"order-{number}",
                story,
                dice.choice(ACTIONS),
                amount=dice.randint(1, 100_000),
                faults=tuple(dice.choices(PROVIDER_FAULTS, k=dice.choices((0, 1, 2), (7, 2, 1))[0])),
                read_faults=int(dice.random() < 0.1),
                closes=dice.random() < 0.5,
                sent_twice=dice.random() < 0.2,
                lost_answer=dice.choice(LOST_ANSWERS) if dice.random() < 0.15 else None,
            )


def actions(provider_url, execute_url):
    """Only `execute` can be refused: a refused `inspect` would hold the proposal before any claim."""
    fields = {"order_id": {"type": "string"}, "amount_minor": {"type": "integer"}, "rule": {"type": "string"}}
    args = {"type": "object", "required": list(fields), "additionalProperties": False, "properties": fields}

    def declared(name):
        reads = ("inspect", *(["lookup"] if name in WITH_LOOKUP else []))
        timeout = 60 if name == "patient" else HOOK_TIMEOUT_SECONDS
        http = {hook: f"{provider_url}/{hook}" for hook in reads}
        http |= {"execute": f"{execute_url}/execute", "timeout": f"{timeout}s"}
        # A refusal after an unclear attempt is retried for all of `retry_for`, which must fit into the calm.
        return {"args": args, "idempotent": name in DEDUPLICATING, "retry_for": "1m", "http": http}

    return {name: declared(name) for name in (*ACTIONS, "patient")}


def rules():
    """Only `brief` expires within a run, so that no expiry tidies a lost decision away."""

    def rule(name, quorum):
        ask = {"effect": "require_approval", "approver_role": "support_lead", "quorum": quorum}
        expires_in = f"{BRIEF_SECONDS}s" if name == "brief" else "24h"
        match = {"action": "*", "when": f'args.rule == "{name}"', "expires_in": expires_in}
        return match | (ask if quorum else {"effect": "allow"})

    return [rule(name, quorum) for name, quorum in QUORUM.items()]
