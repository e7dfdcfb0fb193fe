"""The names under which logs and exports give the parts of a call. Earlier ones are preferred."""

import re
from collections.abc import Collection
from functools import lru_cache

from signoff.model.text import searchable

NAMES = {
    "action": (
        "action",
        "actionname",
        "tool",
        "toolname",
        "function",
        "functionname",
        "function.name",
        "name",
    ),
    "args": ("args", "arguments", "function.arguments", "toolargs", "toolinput", "input"),
    "facts": ("facts",),
    "time": ("time", "timestamp", "at", "ts", "datetime", "receivedat", "createdat", "created", "date"),
    "requester": ("requester", "agent"),
    "decision": ("decision", "decided"),
    "confidence": ("confidence",),
    "evidence": ("evidence",),
}
CHAT = ("toolcalls", "functioncall", "messages")


@lru_cache(4096)
def plain(name: str) -> str:
    """Give `orderid` for each of `Order ID`, `orderId` and `order_id`."""
    return re.sub(r"[^\w.]|_", "", searchable(name))


def heads_a_table(cells: Collection[str]) -> bool:
    names = {plain(cell) for cell in cells if cell}
    has_action = names & set(NAMES["action"][:-1]) or ("name" in names and names & set(NAMES["args"]))
    return bool(names & set(CHAT) or (has_action and len(names) > 1))
