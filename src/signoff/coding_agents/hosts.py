"""What each host sends to a hook, what it takes as an answer, and how it is told of the hook."""

import json
import os
import re
from dataclasses import dataclass
from typing import Any

from signoff.coding_agents.tools import AgentCall, BadCall

_SPARE_SECONDS = 30  # A host that ends a hook may let the call run, so the hook must end first.
# Cursor's events for one kind of tool, which its users may have set up instead.
_CURSOR_BEFORE = {"beforeShellExecution": "Shell", "beforeReadFile": "Read", "beforeMCPExecution": None}
_CURSOR_AFTER = {"afterShellExecution": "Shell", "afterMCPExecution": None}
_EXIT_CODE = re.compile(r"^(?:Exit [Cc]ode:?|Process exited with code) (-?[0-9]{1,4})$", re.MULTILINE)


@dataclass(frozen=True)
class Host:
    name: str
    settings_file: str
    before: str
    after: tuple[str, ...]
    root_variable: str | None = None

    def is_after(self, payload: dict[str, Any]) -> bool:
        event = str(payload.get("hook_event_name"))
        if event in self.after or (self.name == "cursor" and event in _CURSOR_AFTER):
            return True
        if event == self.before or (self.name == "cursor" and event in _CURSOR_BEFORE):
            return False
        raise BadCall(f"`hook_event_name` is {event!r}, and not {self.before} or {self.after[0]}")

    def root(self, payload: dict[str, Any]) -> str:
        """The agent's working folder comes last, since a `cd` moves it."""
        named = (
            os.environ.get(self.root_variable or ""),
            *payload.get("workspace_roots", ()),
            payload.get("cwd"),
        )
        if root := next(filter(None, named), None):
            return str(root)
        raise BadCall("it names no folder; give --root")

    def allowing(self, action: str) -> dict[str, Any] | None:
        """Claude Code's own prompt is skipped, unless that prompt is the tool's purpose, as with a plan."""
        if self.name == "claude-code" and action != "bookkeeping":
            return _as_claude_code("allow", "Signoff allowed it.")
        return {"gemini": {"decision": "allow"}, "cursor": {"permission": "allow"}}.get(self.name)

    def blocking(self, why: str) -> tuple[dict[str, Any], int]:
        """With the exit code. All four block on 2, but Cursor tells the model why only through its JSON."""
        if self.name == "cursor":
            return {"permission": "deny", "agent_message": why, "user_message": why}, 0
        return {"decision": "deny", "reason": why} if self.name == "gemini" else _as_claude_code(
            "deny", why
        ), 2

    def settings(self, command: str, seconds: float) -> dict[str, Any]:
        timeout = (round(seconds) + _SPARE_SECONDS) * (1000 if self.name == "gemini" else 1)
        # The shell blocks the call if Signoff can't even start.
        before = {"command": f"{command} || exit 2", "timeout": timeout}
        before |= {"onFailure": "block"} if self.name == "claude-code" else {}
        before |= {"failClosed": True} if self.name == "cursor" else {}
        hooks = {self.before: before, **dict.fromkeys(self.after, {"command": command, "timeout": timeout})}  # noqa: RUF024
        if self.name == "cursor":
            return {"version": 1, "hooks": {event: [hook] for event, hook in hooks.items()}}
        return {"hooks": {event: [{"hooks": [{"type": "command", **hook}]}] for event, hook in hooks.items()}}


HOSTS = {
    host.name: host
    for host in (
        Host(
            "claude-code",
            ".claude/settings.json",
            "PreToolUse",
            ("PostToolUse", "PostToolUseFailure"),
            "CLAUDE_PROJECT_DIR",
        ),
        Host("codex", ".codex/hooks.json", "PreToolUse", ("PostToolUse",)),
        Host("gemini", ".gemini/settings.json", "BeforeTool", ("AfterTool",), "GEMINI_PROJECT_DIR"),
        Host(
            "cursor",
            ".cursor/hooks.json",
            "preToolUse",
            ("postToolUse", "postToolUseFailure"),
            "CURSOR_PROJECT_DIR",
        ),
    )
}


def _as_claude_code(decision: str, why: str) -> dict[str, Any]:
    said = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": why}
    return {"hookSpecificOutput": said}


def call_in(payload: dict[str, Any], root: str) -> AgentCall:
    event, tool, given = payload.get("hook_event_name"), payload.get("tool_name"), payload.get("tool_input")
    if own := (_CURSOR_BEFORE | _CURSOR_AFTER).get(str(event)):
        tool, given = own, {name: payload[name] for name in ("command", "file_path") if name in payload}
    elif "MCP" in str(event):
        tool, given = f"MCP:{tool}", json.loads(given) if isinstance(given, str) else given
    elif isinstance(server := payload.get("mcp_context"), dict):  # its name may be that of a built-in tool
        tool = f"mcp__{server.get('server_name')}__{server.get('tool_name', tool)}"
    if not (tool and isinstance(tool, str) and isinstance(given, dict)):
        raise BadCall("it needs a `tool_name`, and an object as `tool_input`")
    return AgentCall(tool, given, os.path.join(root, payload.get("cwd") or ""))


def outcome_in(payload: dict[str, Any], action: str) -> tuple[str, Any]:
    """What to report. The tool's output is left out, since it may be secret."""
    reply = payload.get("tool_response", payload.get("tool_output"))
    error = (
        payload.get("error")
        or payload.get("error_message")
        or (isinstance(reply, dict) and reply.get("error"))
    )
    has_failed = error or str(payload["hook_event_name"]).endswith("Failure")
    if action == "shell" and (code := _exit_code(reply, error)) is not None:
        return "errored" if code else "succeeded", {"exit_code": code}
    if not has_failed:
        return "succeeded", None
    may_have_acted = action in ("shell", "tool") or (action == "edit" and payload.get("is_interrupt"))
    if may_have_acted and payload.get("failure_type") != "permission_denied":
        return "errored", None
    return "failed", str(error.get("message") if isinstance(error, dict) else error).partition("\n")[0][:300]


def _exit_code(reply: Any, error: Any) -> int | None:
    if isinstance(reply, dict):
        code = reply.get("exitCode", reply.get("exit_code"))
        codes = [code] if type(code) is int else _EXIT_CODE.findall(str(reply.get("llmContent")))[-1:]
    else:  # The command's own output follows the host's words.
        text = str(error or reply).partition("\nOutput:")[0][:300]
        codes = re.findall(r'^\{\s*"exitCode":\s*(-?[0-9]{1,4})\b', text) or _EXIT_CODE.findall(text)
    return int(codes[0]) if codes else None
