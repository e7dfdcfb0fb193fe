"""Ledgers of format 1 have sentences where later ones have codes. These sentences must never change."""

import re
from typing import Literal

HoldCode = Literal[
    "paused",
    "resource_busy",
    "worker_stalled",
    "inspect_down",
    "provider_down",
    "unknown_action",
    "action_busy",
]
DenialCode = Literal["cool_down", "rule_failed"]

_COOL_DOWN = "it can't be proposed again for "
_OUTAGES: dict[str, HoldCode] = {
    "its system can't be inspected": "inspect_down",
    "the provider can't be reached": "provider_down",
}


def hold_code(sentence: str) -> HoldCode:
    return _OUTAGES.get(sentence, "paused" if " has paused it" in sentence else "resource_busy")


def denial_code(rule: str | None, message: str) -> DenialCode | None:
    if message.startswith("the rule could not be evaluated"):
        return "rule_failed"
    return "cool_down" if rule is None and _COOL_DOWN in message else None


def quoted_proposals(explanation: str) -> list[str]:
    """The ids of the proposals whose words a cool-down denial repeats."""
    return re.findall("p_[0-9a-f]{24}", explanation.partition(_COOL_DOWN)[2])
