"""Signoff for Pydantic AI: `Agent(…, capabilities=[SignoffCapability(gate)])`."""

try:
    import pydantic_ai  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("This adapter needs signoff[pydantic-ai] or signoff-client[pydantic-ai]") from error

from signoff.integrations.pydantic_ai._capability import SignoffCapability

__all__ = ["SignoffCapability"]
