"""Suggest bounds and limits to raise, by replaying people's decisions under each changed policy."""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from math import ceil, exp, lgamma, log, log1p

from signoff.config.live import LiveConfig
from signoff.model.values import MAX_NUMBER, JsonObject
from signoff.policy import lint
from signoff.policy.compiler import compile_policy
from signoff.policy.syntax import token_spans, tokens
from signoff.policy_tools.policies import PolicyFile
from signoff.policy_tools.replay import Judgement, PastCall, Replay

# The factors are fixed before any decision is seen, which Bonferroni's correction requires.
FACTORS = (1.25, 1.5, 2, 3, 5, 10)


@dataclass
class _Trial:
    value: float
    edit: str
    replay: Replay
    counts: Counter[str] = field(default_factory=Counter)

    def count(self, call: PastCall, before: Judgement, after: Judgement) -> None:
        self.counts["saved"] += (before.outcome == "asked") - (after.outcome == "asked")
        self.counts["denials_changed"] += (before.outcome == "denied") != (after.outcome == "denied")
        if before.outcome == "asked" and after.outcome == "allowed":
            self.counts["decided" if call.decided else "undecided"] += 1
            self.counts["missed"] += call.decided in ("rejected", "changed")


@dataclass
class _Bound:
    rule: str
    what: str
    present: float
    actions: frozenset[str]
    trials: list[_Trial]
    rejections: int = 0


def suggest_changes(
    live: LiveConfig,
    file: PolicyFile,
    calls: Iterable[PastCall],
    *,
    since: datetime | None,
    risk: float,
    confidence: float,
) -> JsonObject:
    bounds, present, decisions = list(_bounds(live, file)), Replay(file.policy, live.directory), 0
    for call in calls:
        before, counts = present.judge(call), not (since and call.at and call.at < since)
        decisions += counts and call.decided is not None
        was_refused = counts and before.outcome == "asked" and call.decided in ("rejected", "changed")
        for bound in bounds:
            bound.rejections += was_refused and any(
                step.request.action in bound.actions for step in call.steps
            )
            for trial in bound.trials:
                after = trial.replay.judge(call)
                if counts:
                    trial.count(call, before, after)
    tried = sum(len(bound.trials) for bound in bounds)
    alpha = (1 - confidence) / max(tried, 1)
    needed = ceil(log(alpha) / log1p(-risk))
    found = [_conclusion(bound, alpha, risk, needed) for bound in bounds]
    return {
        "decisions": decisions,
        "values_tried": tried,
        "confidence": confidence,
        "risk": risk,
        "decisions_needed": needed,
        "suggestions": [one for one in found if "to" in one],
        "not_suggested": [one for one in found if "to" not in one],
    }


def _conclusion(bound: _Bound, alpha: float, risk: float, needed: int) -> JsonObject:
    about = {"rule": bound.rule, "what": bound.what, "from": bound.present}
    best, below, obstacle = None, Counter[str](), ""
    for trial in bound.trials:
        counts = trial.counts
        decided, missed = counts["decided"] - below["decided"], counts["missed"] - below["missed"]
        # Each step up is judged alone, or many good small calls would hide a few bad large ones.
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
    rejections = max(bound.rejections, counts["missed"])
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


def _bounds(live: LiveConfig, file: PolicyFile) -> Iterator[_Bound]:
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
            edits = {
                value: _with_number(when, term.number_at, value) for value in _raised(term.number, is_whole)
            }
            trials = [trial(value, f"when: {new}", [index], {"when": new}) for value, new in edits.items()]
            what = ".".join(term.path).removeprefix("args.")
            yield _Bound(rule, what, int(term.number) if is_whole else term.number, actions, trials)
        limit = source.get("limit", {})
        names = [other.get("limit", {}).get("name") for other in written["rules"]]
        sharing = [n for n, name in enumerate(names) if n == index or (name and name == names[index])]
        if limit and sharing[0] == index and (size := limit[key := "max" if "sum" in limit else "count"]):
            values = _raised(size, isinstance(size, int))
            trials = [trial(value, f"limit.{key}: {value}", sharing, {key: value}) for value in values]
            yield _Bound(rule, f"limit.{key}", size, actions_of(sharing), trials)


def _raised(present: float, is_whole: bool) -> list[float]:
    values = (ceil(present * by) if is_whole else round(present * by, 4) for by in FACTORS)
    return sorted({value for value in values if present < value <= MAX_NUMBER})


def _with_number(when: str, position: int, value: float) -> str:
    """The expression as it was written, with one token replaced."""
    start, end = token_spans(when)[position]
    return f"{when[:start]}{value}{when[end:]}".strip()


def upper_bound(hits: int, trials: int, alpha: float) -> float:
    """The Clopper-Pearson bound: the share at which so few hits, or fewer, have the probability `alpha`."""
    if hits >= trials:
        return 1.0
    ways = [lgamma(trials + 1) - lgamma(k + 1) - lgamma(trials - k + 1) for k in range(hits + 1)]
    low, high = 0.0, 1.0
    for _ in range(45):
        share = (low + high) / 2
        hit, miss = log(share), log1p(-share)
        chance = sum(exp(way + k * hit + (trials - k) * miss) for k, way in enumerate(ways))
        low, high = (share, high) if chance > alpha else (low, share)
    return high
