"""LangChain and LangGraph: a gated call interrupts the graph, and a resumer takes it up again."""

try:
    import langchain.agents  # noqa: F401  (it needs langgraph too)
except ImportError as error:
    raise ImportError(
        f"This adapter needs signoff[langchain] or signoff-client[langchain] ({error})."
    ) from error

from signoff.integrations.langchain._middleware import SignoffMiddleware
from signoff.integrations.langchain._nodes import Result, agated, gated, route_calls
from signoff.integrations.langchain._resumer import Resumer

__all__ = ["Result", "Resumer", "SignoffMiddleware", "agated", "gated", "route_calls"]
