"""The capability: it puts an agent's tools behind the gate, and refuses those that would get round it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from typing import Any, NoReturn

from pydantic_ai import (
    AbstractToolset,
    FunctionToolset,
    ModelResponse,
    RunContext,
    Tool,
    ToolCallPart,
    ToolDefinition,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import AgentDepsT

from signoff.integrations._pausing import AdapterOptions
from signoff.integrations._tools import AnyGate, answered_by_signoff
from signoff.integrations.pydantic_ai._positions import with_position
from signoff.integrations.pydantic_ai._toolset import GatedToolset, has_passed_gate, refuse

_TOOL_SEARCH = "tool_search"  # it only shows the model more tools, which are gated like any other


@dataclass
class SignoffCapability(AbstractCapability[AgentDepsT]):
    """An agent's tools run only with Signoff's permit, unless they are named in `safe`.

    A call that waits for people ends the run with `DeferredToolRequests`. Run its conversation again, here or
    in another process, with no prompt and no results, to go on.
    """

    gate: AnyGate = field(repr=False)
    _: KW_ONLY
    safe: Collection[str] = ()
    actions: Mapping[str, str] = field(default_factory=dict)
    on_behalf_of: str | Callable[[RunContext[AgentDepsT]], str | None] | None = None
    ask_role: str | None = None
    notify_role: str | None = None
    wait: float | timedelta | None = 0
    # The id is fixed, so that a run's capability replaces the agent's and no call is gated twice.
    id: str | None = field(default="signoff", init=False, repr=False)
    # The model must not choose whether to load the gate.
    defer_loading: bool = field(default=False, init=False, repr=False)

    def __post_init__(self) -> None:
        self._options()

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    @classmethod
    def combine(cls, capabilities: Sequence[AbstractCapability[AgentDepsT]]) -> NoReturn:
        raise UserError("An agent takes one SignoffCapability.")

    def get_ordering(self) -> CapabilityOrdering:
        """Run innermost, so that no other capability can change approved arguments or hide an error."""
        return CapabilityOrdering(position="innermost")

    def get_toolset(self) -> AbstractToolset[AgentDepsT] | None:
        tools = [
            Tool[AgentDepsT].from_schema(answered_by_signoff, name, words, deepcopy(schema))
            for name, (words, schema) in self._options().own_tools.items()
        ]
        return FunctionToolset(tools) if tools else None

    def get_wrapper_toolset(self, toolset: AbstractToolset[AgentDepsT]) -> AbstractToolset[AgentDepsT]:
        return GatedToolset(toolset, self._options(), self.on_behalf_of)

    async def prepare_model_request(
        self, ctx: RunContext[AgentDepsT], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        offered = request_context.model_request_parameters
        for native in offered.native_tools:
            if native.kind != _TOOL_SEARCH and native.unique_id not in self.safe:
                refuse(native.unique_id, "the model's provider runs it")
        for tool_def in offered.function_tools:
            self._check(tool_def)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[AgentDepsT], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        return with_position(response, ctx.messages)

    async def before_tool_execute(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
    ) -> dict[str, Any]:
        self._check(tool_def)  # a resumed run calls tools before it makes any request
        return args

    def _check(self, tool_def: ToolDefinition) -> None:
        if not (has_passed_gate(tool_def) or tool_def.name in self.safe):
            refuse(tool_def.name, "another capability adds it, outside the gate")

    def _options(self) -> AdapterOptions:
        return AdapterOptions(self.gate, self.safe, self.actions, self.ask_role, self.notify_role, self.wait)
