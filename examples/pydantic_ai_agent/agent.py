"""`python agent.py TICKET` starts on a ticket, or goes on with it if it was paused."""

import os
import sys
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.conversation import ConversationTypeAdapter
from pydantic_ai.models.function import FunctionModel

from signoff import Gate
from signoff.integrations.pydantic_ai import SignoffCapability

REFUNDS = {"A-1": 1200, "A-2": 48700, "A-3": 90000}


def refund(order_id: str, amount_minor: int) -> str:
    """Refund an order."""
    with open("refunds.log", "a") as log:
        print(order_id, amount_minor, file=log)
    return f"Refunded {amount_minor} on {order_id}."


def model(messages, info):
    """In place of a real model: it asks for three refunds, then repeats what it was told."""
    if told := [part.content for it in messages for part in it.parts if isinstance(part, ToolReturnPart)]:
        return ModelResponse([TextPart("\n".join(told))])
    calls = [
        ToolCallPart("refund", {"order_id": order, "amount_minor": amount}, f"call-{order}")
        for order, amount in REFUNDS.items()
    ]
    return ModelResponse([TextPart("All three parcels arrived broken."), *calls])


def main(ticket: str) -> None:
    agent = Agent(
        FunctionModel(model),
        tools=[refund],
        capabilities=[SignoffCapability(Gate())],
        output_type=[str, DeferredToolRequests],
    )
    saved = Path(f"{ticket}.json")
    if saved.exists():
        result = agent.run_sync(conversation=ConversationTypeAdapter.validate_json(saved.read_bytes()))
    else:
        result = agent.run_sync("Refund my three orders.", conversation_id=ticket)
    if isinstance(result.output, DeferredToolRequests):
        saved.write_bytes(ConversationTypeAdapter.dump_json(result.conversation))
        print(f"Calls waiting: {len(result.output.approvals)}. Decide, then run this again.")
    else:
        print(result.output)


if __name__ == "__main__":
    os.environ.update(PYDANTIC_AI_NO_BANNER="1", PYDANTIC_AI_NO_VERSION_CHECK="1")
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
