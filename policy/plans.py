"""Rule on a plan: it needs every approval that any of its steps needs."""

from collections.abc import Callable, Sequence
from datetime import datetime

from signoff.model.ruling import LimitUsage, Ruling
from signoff.policy.calendars import deadline
from signoff.policy.rules import Policy, UsageSoFar


def judge_plan(
    policy: Policy, steps: Sequence[Callable[[UsageSoFar], Ruling]], usage: UsageSoFar, now: datetime
) -> Ruling:
    """Each step is judged as if those before it had taken their shares of any limit."""
    rulings: list[Ruling] = []

    def with_earlier_steps(wanted: LimitUsage, since: datetime, other_rules: frozenset[str]) -> float:
        earlier = (ruling.charge for ruling in rulings if ruling.charge)
        shared = (one for one in earlier if (one.limit, one.group) == (wanted.limit, wanted.group))
        return usage(wanted, since, other_rules) + sum(c.amount for c in shared if c.rule not in other_rules)

    for number, judge in enumerate(steps, 1):
        rulings.append(ruling := judge(with_earlier_steps))
        if ruling.effect == "deny":
            why = f"step {number} can't run" + (f": {ruling.message}" if ruling.message else "")
            return ruling.model_copy(update={"message": why})
    asking = [ruling for ruling in rulings if ruling.demands]
    groups = dict.fromkeys(ruling.demands for ruling in asking)
    return Ruling(
        effect="require_approval" if asking else "allow",
        policy_version=policy.version,
        rule=", ".join(f"{ruling.rule} for step {number}" for number, ruling in enumerate(rulings, 1)),
        source={"steps": [ruling.source for ruling in rulings]},
        message="; ".join(dict.fromkeys(r.message.rstrip(".") for r in asking if r.message)) or None,
        expires_in=min(deadline(ruling, now) for ruling in asking or rulings) - now,
        passkey=any(ruling.passkey for ruling in rulings),
        step_levels=tuple(ruling.level for ruling in rulings),
        demands=tuple(one.model_copy(update={"group": n}) for n, group in enumerate(groups) for one in group),
    )
