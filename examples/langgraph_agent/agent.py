"""`python agent.py start ORDER` runs until a person is needed. `python agent.py resume` does the rest."""

import os
import sys
from contextlib import suppress

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver

from signoff import Gate
from signoff.integrations.langchain import Resumer, SignoffMiddleware

os.environ["LANGSMITH_TRACING"] = os.environ["LANGSMITH_TRACING_V2"] = "false"


@tool
def look_up(order_id: str) -> str:
    """What an order cost, in minor units."""
    return "48700"


@tool
def refund(order_id: str, amount_minor: int) -> str:
    """Pay money back."""
    with open("refunds.log", "a") as log:
        print(order_id, amount_minor, file=log)
    return f"Refunded {amount_minor}."


class ScriptedModel(GenericFakeChatModel):
    """Stands in for a real model: it looks the order up, refunds it, and repeats what it was told."""

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        order, last = {"order_id": messages[0].text}, messages[-1]
        if last.type == "human":
            said = AIMessage("", tool_calls=[{"id": "1", "name": "look_up", "args": order}])
        elif last.name == "look_up":
            call = {"id": "2", "name": "refund", "args": order | {"amount_minor": int(last.text)}}
            said = AIMessage("It arrived broken.", tool_calls=[call])
        else:
            said = AIMessage(last.text)
        return ChatResult(generations=[ChatGeneration(message=said)])


def show(thread_id, output):
    pauses = output.get("__interrupt__")
    print(f"{thread_id}: {pauses[0].value['text'] if pauses else output['messages'][-1].text}", flush=True)


with Gate() as gate, SqliteSaver.from_conn_string("threads.db") as checkpointer:
    agent = create_agent(
        ScriptedModel(messages=iter(())),
        [look_up, refund],
        middleware=[SignoffMiddleware(gate, safe=["look_up"])],
        checkpointer=checkpointer,
    )
    match sys.argv[1:]:
        case ["start", order_id]:
            thread = {"configurable": {"thread_id": order_id}}
            show(order_id, agent.invoke({"messages": [("user", order_id)]}, thread))
        case ["resume"]:
            with suppress(KeyboardInterrupt):
                Resumer(gate, agent, on_result=show).run()
        case _:
            sys.exit(__doc__)
