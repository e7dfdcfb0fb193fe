"""`python agent.py TICKET` starts on a ticket, or goes on with it if it was paused."""

import asyncio
import sys
from pathlib import Path

from agents import Runner, RunState, function_tool, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from signoff import Gate
from signoff.integrations.openai_agents import SignoffAgent, release

REFUNDS = {"A-1": 1200, "A-2": 48700, "A-3": 90000}


@function_tool
def refund(order_id: str, amount_minor: int) -> str:
    """Refund an order."""
    with open("refunds.log", "a") as log:
        print(order_id, amount_minor, file=log)
    return f"Refunded {amount_minor} on {order_id}."


def model(request):
    """In place of a real model: it asks for three refunds, then repeats what it was told."""
    if told := [item["output"] for item in request.input if item.get("type") == "function_call_output"]:
        return [assistant_message("\n".join(told))]
    calls = [
        function_call("refund", {"order_id": order, "amount_minor": amount}, call_id=f"call-{order}")
        for order, amount in REFUNDS.items()
    ]
    return [assistant_message("All three parcels arrived broken."), *calls]


async def main(ticket: str) -> None:
    agent = SignoffAgent(
        name="support",
        model=ScriptedModel([ModelStep.respond(model)] * 2),
        tools=[refund],
        gate=Gate(),
        conversation=ticket,
    )
    saved = Path(f"{ticket}.json")
    if saved.exists():
        state = await RunState.from_string(agent, saved.read_text())
        result = await Runner.run(agent, await release(state))
    else:
        result = await Runner.run(agent, "Refund my three orders.")
    if result.interruptions:
        saved.write_text(result.to_state().to_string())
        print(f"Calls waiting: {len(result.interruptions)}. Decide, then run this again.")
    else:
        print(result.final_output)


if __name__ == "__main__":
    set_tracing_disabled(True)
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    asyncio.run(main(sys.argv[1]))
