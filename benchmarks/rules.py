"""One ruling under 1,000 rules over 100 actions, where the last of an action's ten rules is the match."""

import json
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.figures import Figure, at_most
from benchmarks.timing import medians_ms
from signoff.config.live import LiveConfig
from signoff.model.state import Request

ACTIONS, RULES_EACH = 100, 10


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    actions, rules, requests = {}, [], []
    for number in range(ACTIONS):
        name, amount = f"action_{number}", f"amount_{number}"  # so that no two share a schema or a rule
        fields = {amount: {"type": "integer"}, "currency": {"type": "string"}, "order_id": {"type": "string"}}
        actions[name] = {"args": {"type": "object", "properties": fields}}
        for tier in range(1, RULES_EACH + 1):
            when = f'{amount} <= {1000 * tier} and currency == "RUB"'
            rules.append(
                {"action": name, "when": when, "effect": "require_approval", "approver_role": "support_lead"}
            )
        args = {amount: 1000 * RULES_EACH, "currency": "RUB", "order_id": "A-1"}
        requests.append(Request(action=name, args=args, reason="Broken"))
    settings = {"policy": "policy.yaml", "actions": actions, "people": {"lead": {"roles": ["support_lead"]}}}
    (folder / "signoff.yaml").write_text(json.dumps(settings))
    (folder / "policy.yaml").write_text(json.dumps(rules))
    policy, now = LiveConfig(folder / "signoff.yaml").policy, datetime.now(UTC)

    def judge_all() -> list[str | None]:
        return [policy.judge(request, "agent", {}, now, lambda *_: 0).rule for request in requests]

    if judge_all() != [policy.rules[name][-1].ruling.rule for name in actions]:
        raise SystemExit("Another rule than the last has matched.")
    yield at_most("one ruling, µs", 1000 * medians_ms([judge_all], 300)[0] / ACTIONS, 100)
