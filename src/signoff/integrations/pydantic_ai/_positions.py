"""Locate a call in its conversation, in a form that survives saving, trimming and resuming."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from pydantic_ai import ModelMessage, ModelRequest, ModelResponse, ToolCallPart, UserPromptPart

from signoff.integrations._pausing import text_hash
from signoff.model.values import Json

_POSITION_KEY = "signoff_position"


def position(messages: Sequence[ModelMessage]) -> list[Json]:
    """Return the last response's number and its prompt's hash. Requests may merge, so aren't counted."""
    number, prompt, answered = 0, text_hash(""), text_hash("")
    for message in messages:
        if isinstance(message, ModelResponse):
            number, answered = (message.metadata or {}).get(_POSITION_KEY) or (number + 1, prompt)
        elif isinstance(message, ModelRequest):
            for content in (part.content for part in message.parts if isinstance(part, UserPromptPart)):
                prompt = text_hash("".join(piece for piece in content if isinstance(piece, str)))
    return [number, answered]


def with_position(response: ModelResponse, earlier: Sequence[ModelMessage]) -> ModelResponse:
    """Store the position on the response, because the history may be trimmed now and whole on resuming."""
    metadata = {**(response.metadata or {}), _POSITION_KEY: position([*earlier, response])}
    return _with_unique_ids(replace(response, metadata=metadata))


def _with_unique_ids(response: ModelResponse) -> ModelResponse:
    """Rename calls that share an id, which would end the run. Exact duplicates are left as they are."""
    taken, parts = {call.tool_call_id for call in response.tool_calls}, []
    seen: list[ToolCallPart] = []
    for part in response.parts:
        if isinstance(part, ToolCallPart):
            twins = [call for call in seen if call.tool_call_id == part.tool_call_id]
            seen.append(part)
            if twins and all((it.tool_name, it.args) != (part.tool_name, part.args) for it in twins):
                ids = (f"{part.tool_call_id}_{number}" for number in count(2))
                part = replace(part, tool_call_id=next(name for name in ids if name not in taken))
                taken.add(part.tool_call_id)
        parts.append(part)
    return replace(response, parts=parts)
