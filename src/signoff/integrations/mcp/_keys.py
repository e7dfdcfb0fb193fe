"""Find a call's proposal by its content and time, because MCP gives each retry a new request id."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Self

from signoff.client import callers, calls
from signoff.client.scripts import Script
from signoff.integrations._tools import ToolCall, last_revision
from signoff.model.callers import CallerState
from signoff.model.errors import SignoffError
from signoff.model.views import Proposal

_MAX_REFERENCE_CHARS = 2000


@dataclass(frozen=True)
class CallId:
    """Identifies a call by content and time. A client waits on this id until there is a proposal id."""

    content: str
    at: datetime

    @classmethod
    def of(cls, call: ToolCall) -> Self:
        return cls(call.key.removeprefix("call:")[:32], datetime.now(UTC))

    @classmethod
    def read(cls, text: str) -> Self | None:
        found = re.fullmatch("call_([0-9a-f]{32})_([0-9]{13})", text)
        return cls(found[1], datetime.fromtimestamp(int(found[2]) / 1000, UTC)) if found else None

    def __str__(self) -> str:
        return f"call_{self.content}_{int(self.at.timestamp() * 1000)}"

    def key(self, generation: int) -> str:
        return f"mcp:{self.content}:{generation}"


class _Numbered(ToolCall):
    @property
    def key(self) -> str:
        return _key_in(self.reference)


def numbered(call: ToolCall, call_id: CallId, generation: int) -> ToolCall:
    """Its reference holds what a restarted proxy needs: the key, and which arguments the model gave."""
    key = call_id.key(generation)
    reference = f"{key} {json.dumps(sorted(call.args))}"
    kept = reference if len(reference) <= _MAX_REFERENCE_CHARS else key
    return _Numbered(**vars(replace(call, reference=kept)))


def names_sent(proposal: Proposal) -> list[str]:
    names = (proposal.reference or "").partition(" ")[2]
    return list(json.loads(names) if names else proposal.args)


def joinable(
    call_id: CallId, join_for: timedelta, known: Mapping[str, CallerState] | None = None
) -> Script[tuple[Proposal, Proposal] | int]:
    """Return the first and last revision of the proposal to join, or else the next generation's number.

    With `known`, a call is over once its outcome has reached a client.
    """
    first, taken, free = None, 0, None
    while free != taken + 1:  # Generations have no gaps, so a binary search finds the last one.
        tried = (taken * 2 or 1) if free is None else (taken + free) // 2
        if found := (yield from calls.find(call_id.key(tried))):
            first, taken = found, tried
        else:
            free = tried
    if first is None:
        return 1
    last = yield from last_revision(first)
    is_past = last.final and last.ended_at is not None and call_id.at - last.ended_at > join_for
    if last.final and not is_past and known is not None:
        is_past = (known.get(last.id) or (yield from callers.state_of(last.id))) == "answered"
    return taken + 1 if is_past else (first, last)


def own_first_revision(proposal_id: str) -> Script[Proposal | None]:
    """Return None unless a proxy proposed it as this identity. The token may read other proposals too."""
    try:
        found = yield from calls.get(proposal_id)
    except SignoffError as error:
        if error.code != "not_found":
            raise
        return None
    while found.supersedes:
        found = yield from calls.get(found.supersedes)
    if not re.fullmatch("mcp:[0-9a-f]{32}:[0-9]{1,12}", key := _key_in(found.reference)):
        return None
    own = yield from calls.find(key)
    return own if own and own.id == found.id else None


def _key_in(reference: str | None) -> str:
    return (reference or "").partition(" ")[0]
