"""Signoff for the OpenAI Agents SDK: `SignoffAgent` in place of `Agent`."""

try:
    import agents  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("This adapter needs its extra: pip install 'signoff[openai-agents]'") from error

from signoff.integrations.openai_agents._agent import SignoffAgent, release

__all__ = ["SignoffAgent", "release"]
