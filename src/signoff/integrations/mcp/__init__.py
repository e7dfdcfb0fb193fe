"""The MCP proxy. Its public surface is the command `signoff mcp`."""

from importlib.util import find_spec

if find_spec("mcp") is None:
    raise ImportError("The MCP proxy needs the `mcp` extra: install signoff[mcp] or signoff-client[mcp]")

__all__: list[str] = []
