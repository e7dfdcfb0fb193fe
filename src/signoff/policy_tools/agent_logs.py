"""Turn the records of a coding agent's log into calls of the preset's actions, as `signoff hook` would."""

from collections.abc import Iterator
from dataclasses import dataclass

from signoff.coding_agents.project import Project
from signoff.coding_agents.tools import AgentCall, BadCall, as_action
from signoff.model.values import Json, JsonObject
from signoff.policy_tools.finding import unpacked
from signoff.policy_tools.spellings import Unreadable

PRESET_ACTIONS = {"read", "edit", "shell", "fetch", "bookkeeping", "tool"}
_BEFORE = ("PreToolUse", "BeforeTool", "preToolUse")
_CODEX_RECORDS = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")


@dataclass
class AgentLog:
    """A session's project is the first folder that it names, unless `root` is given."""

    root: str | None
    _session: Json = None
    _first_folder: str | None = None
    _folder: str | None = None

    def translated(self, record: Json) -> Json:
        """A record of any other kind of file is returned as it is."""
        if not isinstance(record, dict) or (uses := _uses(record)) is None:
            return record
        self._follow(record)
        time = {"time": record["timestamp"]} if "timestamp" in record else {}
        return [time | self._call(*use) for use in uses]

    def _follow(self, record: JsonObject) -> None:
        own = record["payload"] if isinstance(record.get("payload"), dict) else record
        session = (
            own.get("id")
            if record.get("type") == "session_meta"
            else own.get("sessionId", own.get("session_id"))
        )
        if session and session != self._session:
            self._session, self._first_folder = session, None
        if isinstance(folder := own.get("cwd"), str):
            self._folder, self._first_folder = folder, self._first_folder or folder

    def _call(self, call_id: Json, tool: Json, given: Json) -> JsonObject:
        if (root := self.root or self._first_folder) is None:
            raise Unreadable("the log doesn't say where the project is; give --set root=FOLDER")
        if not (isinstance(tool, str) and isinstance(given, dict)):
            raise Unreadable("has a call with no name, or whose input is not an object")
        try:
            action, args = as_action(
                AgentCall(tool, given, self._folder or root), Project(root, is_here=False)
            )
        except BadCall:  # models do write such calls
            action, args = "tool", {"tool": tool, "input": given}
        return {"type": "call", "id": call_id, "action": action, "args": args}


def _uses(record: JsonObject) -> list[tuple[Json, Json, Json]] | None:
    """The id, tool and input of each call. None if no host writes such a record."""
    if "hook_event_name" in record:
        use = record.get("tool_use_id"), record.get("tool_name"), record.get("tool_input")
        return [use] if record["hook_event_name"] in _BEFORE else []
    if record.get("type") in _CODEX_RECORDS and isinstance(item := record.get("payload"), dict):
        if item.get("type") == "function_call":
            return [(item.get("call_id"), item.get("name"), unpacked(item.get("arguments"), "arguments"))]
        is_custom = item.get("type") == "custom_tool_call"
        return [(item.get("call_id"), item.get("name"), {"input": item.get("input")})] if is_custom else []
    if isinstance(message := record.get("message"), dict):  # Claude Code and Cursor
        blocks = [each for each in _objects(message.get("content")) if each.get("type") == "tool_use"]
        return [(each.get("id"), each.get("name"), each.get("input")) for each in blocks]
    messages = [each for each in (record, *_objects(record.get("messages"))) if each.get("type") == "gemini"]
    calls = [call for each in messages for call in _objects(each.get("toolCalls"))]
    return [(each.get("id"), each.get("name"), each.get("args")) for each in calls] if messages else None


def _objects(value: Json) -> Iterator[JsonObject]:
    return (each for each in (value if isinstance(value, list) else ()) if isinstance(each, dict))
