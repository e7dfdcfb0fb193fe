"""The MCP proxy. Its public surface is the command `signoff mcp`."""

from importlib.util import find_spec

if find_spec("mcp") is None:
    raise ImportError("The MCP proxy needs an extra: pip install 'signoff[mcp]'")

__all__: list[str] = []
