"""Signoff for the OpenAI Agents SDK: `SignoffAgent` in place of `Agent`."""

try:
    import agents  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("This adapter needs signoff[openai-agents] or signoff-client[openai-agents]") from error

from signoff.integrations.openai_agents._agent import SignoffAgent, release

__all__ = ["SignoffAgent", "release"]
