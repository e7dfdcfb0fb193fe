"""Give a tool call a new id if its own is taken.

Real models reuse ids. The SDK then ends the run, or drops one of the two calls.
"""

from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from itertools import count
from typing import Any

from agents import Model, ModelResponse
from agents.items import TResponseOutputItem, TResponseStreamEvent
from openai.types.responses import (
    ResponseCompletedEvent,
    ResponseFunctionToolCall,
    ResponseOutputItemDoneEvent,
)


class UniqueIds(Model):
    def __init__(self, model: Model) -> None:
        self._model = model
        # `Model` has defaults for these, so `__getattr__` would never be asked.
        for name, member in vars(Model).items():
            if callable(member) and not name.startswith("__") and name not in vars(UniqueIds):
                setattr(self, name, getattr(model, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_model"), name)

    async def get_response(self, *given: Any, **named: Any) -> ModelResponse:
        unique = _renamer(*given, **named)
        response = await self._model.get_response(*given, **named)
        return replace(response, output=[unique(item) for item in response.output])

    async def stream_response(self, *given: Any, **named: Any) -> AsyncIterator[TResponseStreamEvent]:
        unique, events = _renamer(*given, **named), self._model.stream_response(*given, **named)
        try:
            async for event in events:
                if isinstance(event, ResponseOutputItemDoneEvent):
                    event = event.model_copy(update={"item": unique(event.item)})
                elif isinstance(event, ResponseCompletedEvent):
                    output = [unique(item) for item in event.response.output]
                    response = event.response.model_copy(update={"output": output})
                    event = event.model_copy(update={"response": response})
                yield event
        finally:
            if close := getattr(events, "aclose", None):
                await close()


def _renamer(
    system_instructions: object, input: Any, *_: object, **named: object
) -> Callable[[TResponseOutputItem], TResponseOutputItem]:
    if named.get("previous_response_id") or named.get("conversation_id"):
        return lambda item: item  # the provider keeps the history, and knows a call only by its own id
    taken = {item.get("call_id") for item in input if isinstance(item, dict)}
    ids: dict[tuple[str, str, str], str] = {}  # an exact double within one response stays one call

    def unique(item: TResponseOutputItem) -> TResponseOutputItem:
        if not isinstance(item, ResponseFunctionToolCall):
            return item
        call = (item.call_id, item.name, item.arguments)
        if call not in ids:
            tries = (item.call_id if number == 1 else f"{item.call_id}_{number}" for number in count(1))
            ids[call] = next(name for name in tries if name not in taken)
            taken.add(ids[call])
        # Some models send no text at all for a tool without parameters, and the SDK can't pause on that.
        return item.model_copy(update={"call_id": ids[call], "arguments": item.arguments.strip() or "{}"})

    return unique
