"""Gate the tool calls of Claude Code, Codex, Gemini CLI and Cursor from their hooks.

A hook is a new process for each call, so only `waiting.py` may load pydantic or httpx.
"""
