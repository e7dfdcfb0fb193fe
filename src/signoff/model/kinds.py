"""Questions, plans and notices. Each is a proposal of a built-in action, so they share one lifecycle."""

from collections.abc import Iterator, Mapping
from typing import Literal

from signoff.model.values import Json, JsonObject

Kind = Literal["action", "question", "plan", "notice"]

BUILT_IN = "signoff."
QUESTION, PLAN, NOTICE = "signoff.question", "signoff.plan", "signoff.notice"
KINDS: Mapping[str, Kind] = {QUESTION: "question", PLAN: "plan", NOTICE: "notice"}
CALLS_UNDER = {PLAN: "steps", QUESTION: "options"}  # the argument that lists calls of other actions

MOVES = ("retry", "skip", "cancel")  # every question can be answered with these
PROCEED = "proceed"  # the answer that lets an unsure requester's proposal go ahead
MAX_STEPS = 20
MAX_OPTIONS = 10


def calls_in(args: JsonObject, under: str | None) -> Iterator[tuple[int, str, JsonObject]]:
    """The position, action and arguments of each call. The arguments need not have been validated."""
    items: Json = args.get(under or "") if under else None
    for index, item in enumerate(items if isinstance(items, list) else ()):
        action = item.get("action", item.get("tool")) if isinstance(item, dict) else None
        if isinstance(action, str) and isinstance(item.get("args"), dict):
            yield index, action, item["args"]
