"""Which bound or limit people's decisions would let one raise, found by replaying each changed policy."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime

from signoff.config.live import LiveConfig
from signoff.model.values import MAX_NUMBER, JsonObject
from signoff.policy import lint
from signoff.policy.compiler import compile_policy
from signoff.policy.syntax import token_spans, tokens
from signoff.policy_tools.binomial import upper_bound
from signoff.policy_tools.policies import PolicyFile
from signoff.policy_tools.replay import Judgement, PastCall, Replay

# Fixed before any decision is seen, so that sharing the error rate among them is enough (Bonferroni).
FACTORS = (1.25, 1.5, 2, 3, 5, 10)


@dataclass
class _Trial:
    value: float
    edit: str
    replay: Replay
    counts: Counter[str] = field(default_factory=Counter)

    def take(self, attempt: PastCall, before: Judgement, after: Judgement) -> None:
        self.counts["saved"] += (before.outcome == "asked") - (after.outcome == "asked")
        self.counts["denials_changed"] += (before.outcome == "denied") != (after.outcome == "denied")
        if before.outcome == "asked" and after.outcome == "allowed":
            self.counts["decided" if attempt.decided else "undecided"] += 1
            self.counts["missed"] += attempt.decided in ("rejected", "changed")


@dataclass
class _Knob:
    rule: str
    what: str
    present: float
    actions: frozenset[str]
    trials: list[_Trial]
    rejections: int = 0


def suggest_changes(
    live: LiveConfig,
    file: PolicyFile,
    attempts: Iterable[PastCall],
    *,
    since: datetime | None,
    risk: float,
    confidence: float,
) -> JsonObject:
    knobs, present, decisions = list(_knobs(live, file)), Replay(file.policy, live.directory), 0
    for attempt in attempts:
        before, counts = present.judge(attempt), not (since and attempt.at and attempt.at < since)
        decisions += counts and attempt.decided is not None
        is_a_no = counts and before.outcome == "asked" and attempt.decided in ("rejected", "changed")
        for knob in knobs:
            knob.rejections += is_a_no and any(step.request.action in knob.actions for step in attempt.steps)
            for trial in knob.trials:
                after = trial.replay.judge(attempt)
                if counts:
                    trial.take(attempt, before, after)
    tried = sum(len(knob.trials) for knob in knobs)
    alpha = (1 - confidence) / max(tried, 1)
    needed = math.ceil(math.log(alpha) / math.log1p(-risk))
    found = [_conclusion(knob, alpha, risk, needed) for knob in knobs]
    return {
        "decisions": decisions,
        "values_tried": tried,
        "confidence": confidence,
        "risk": risk,
        "decisions_needed": needed,
        "suggestions": [one for one in found if "to" in one],
        "not_suggested": [one for one in found if "to" not in one],
    }


def _conclusion(knob: _Knob, alpha: float, risk: float, needed: int) -> JsonObject:
    about = {"rule": knob.rule, "what": knob.what, "from": knob.present}
    best, below, obstacle = None, Counter[str](), ""
    for trial in knob.trials:
        counts = trial.counts
        decided, missed = counts["decided"] - below["decided"], counts["missed"] - below["missed"]
        # Each stretch must look sound by itself: many good small calls would hide a few bad large ones.
        if counts["denials_changed"] or missed > risk * decided:
            said_no = f"people said no to {missed} of the {decided} more that would run"
            changes = f"it changes what is denied, for {counts['denials_changed']} calls"
            obstacle = f"at {trial.value}, {changes if counts['denials_changed'] else said_no}"
            break
        saves_more = decided > 0 and counts["saved"] > (best.counts["saved"] if best else 0)
        if saves_more and upper_bound(counts["missed"], counts["decided"], alpha) <= risk:
            best = trial
        below = counts
    if best is None:
        little = f"too little data: {below['decided']} decisions with {below['missed']} against"
        why = [f"{little}, and it takes {needed} with none"] * (below["decided"] > 0 or not obstacle)
        return about | {"why": "; ".join(filter(None, [*why, obstacle]))}
    counts = best.counts
    rejections = max(knob.rejections, counts["missed"])
    return about | {
        "to": best.value,
        "edit": best.edit,
        "cards_saved": counts["saved"],
        "decided": counts["decided"],
        "undecided": counts["undecided"],
        "missed": counts["missed"],
        "rejections": rejections,
        "wrong_share_at_most": upper_bound(counts["missed"], counts["decided"], alpha),
        "missed_share_at_most": upper_bound(counts["missed"], rejections, alpha),
    }


def _knobs(live: LiveConfig, file: PolicyFile) -> Iterator[_Knob]:
    policy, written = file.policy, file.document.value

    def trial(value: float, edit: str, indexes: Iterable[int], change: JsonObject) -> _Trial:
        rules = deepcopy(written["rules"])
        for index in indexes:
            (rules[index] if "when" in change else rules[index]["limit"]).update(change)
        changed = compile_policy(rules, policy.scopes, live.roles, written.get("calendars"))
        return _Trial(value, edit, Replay(changed, live.directory))

    def actions_of(indexes: list[int]) -> frozenset[str]:
        return frozenset(
            name
            for name, rules in policy.rules.items()
            if any(lint.number_of(rule.ruling) - 1 in indexes for rule in rules) and name in live.actions
        )

    for index, source in enumerate(written["rules"]):
        if source["effect"] != "allow" or not (actions := actions_of([index])):
            continue
        rule = f"rule {index + 1}" + (f" ({source['name']})" if source.get("name") else "")
        when = str(source.get("when", ""))
        for term in (term for term in lint.terms(when) if term.sign[:1] == "<" and term.number > 0):
            is_whole = tokens(when)[term.number_at].isdigit()
            edits = {value: _with(when, term.number_at, value) for value in _raised(term.number, is_whole)}
            trials = [trial(value, f"when: {new}", [index], {"when": new}) for value, new in edits.items()]
            what = ".".join(term.path).removeprefix("args.")
            yield _Knob(rule, what, int(term.number) if is_whole else term.number, actions, trials)
        limit = source.get("limit", {})
        sharing = (
            [index]
            if "name" not in limit
            else [
                n
                for n, other in enumerate(written["rules"])
                if other.get("limit", {}).get("name") == limit["name"]
            ]
        )
        if limit and sharing[0] == index and (size := limit[key := "max" if "sum" in limit else "count"]):
            values = _raised(size, isinstance(size, int))
            trials = [trial(value, f"limit.{key}: {value}", sharing, {key: value}) for value in values]
            yield _Knob(rule, f"limit.{key}", size, actions_of(sharing), trials)


def _raised(present: float, is_whole: bool) -> list[float]:
    values = (math.ceil(present * by) if is_whole else round(present * by, 4) for by in FACTORS)
    return sorted({value for value in values if present < value <= MAX_NUMBER})


def _with(when: str, position: int, value: float) -> str:
    """The expression as it was written, with one token replaced."""
    start, end = token_spans(when)[position]
    return f"{when[:start]}{value}{when[end:]}".strip()
