"""Release paused calls. The SDK asks `needs_approval` only once, so they are approved in the state."""

import asyncio
from copy import copy
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

from agents import ItemHelpers, RunState, ToolApprovalItem
from openai.types.responses import ResponseFunctionToolCall

from signoff.integrations.openai_agents._agent import SignoffAgent
from signoff.integrations.openai_agents._tool import name_of

S = TypeVar("S", bound=RunState[Any, Any])


async def release(state: S, *, wait: float | timedelta | None = 0) -> S:
    """Release each paused call that no longer waits, whether approved or not. Returns `state`, to be run.

    It first waits up to `wait` seconds for all decisions; None waits until they are made. It runs no tool.
    """
    if not isinstance(state, RunState):
        raise TypeError(f"Pass a RunState, such as result.to_state(), not a {type(state).__name__}.")
    items = state.get_interruptions()
    answers = await asyncio.gather(*(_may_resume(state, item, wait) for item in items))
    for item, may_resume in zip(items, answers, strict=True):
        if may_resume:
            state.approve(item)  # This only lets the call ask for Signoff's permit.
    return state


async def _may_resume(
    state: RunState[Any, Any], item: ToolApprovalItem, wait: float | timedelta | None
) -> bool:
    # The SDK has no public way to the run that a call belongs to, or to that run's context and input.
    while nested := state._find_nested_approval_state(item):
        state, item = nested
    agent, call = item.agent, item.raw_item
    if not (
        isinstance(agent, SignoffAgent) and isinstance(call, ResponseFunctionToolCall) and state._context
    ):
        return False
    if (tool := agent._gated_tools().get(name_of(call))) is None:
        return False  # It is a safe tool with its own approval, which the caller must give.
    context = copy(state._context)
    context.turn_input = ItemHelpers.input_to_new_input_list(state._original_input)
    return not await tool.still_waits(context, call, replace(tool.options, wait=wait).seconds)
