"""Find the tool calls in a record: the record itself, or those in its messages at any depth."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from signoff.model.values import MAX_DEPTH, Json, JsonObject
from signoff.policy_tools.columns import CHAT, NAMES, plain
from signoff.policy_tools.json_stream import DECODER
from signoff.policy_tools.records import Cell
from signoff.policy_tools.spellings import Unreadable

_INHERITED = ("time", "requester", "decision", "confidence")
_CHAT_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_CHAT_KEYS = {*CHAT, "choices"}
_NOT_CALLS = ("tools", "functions", "toolchoice")  # what the model was offered


@dataclass
class FoundCall:
    record: JsonObject
    keys: Mapping[str, str]  # for each part of a call, such as `time`, its key in the record
    around: JsonObject  # the parts that come from the message or conversation around the call
    id: str | None = None


def unpacked(value: Json, what: str) -> Json:
    try:
        return DECODER.decode(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"{what} is not valid JSON: {error}") from None


@lru_cache(256)
def _keys(names: tuple[str, ...]) -> Mapping[str, str]:
    own = {plain(name): name for name in names}
    found = {part: next((own[n] for n in known if n in own), "") for part, known in NAMES.items()}
    return {part: name for part, name in found.items() if name}


def calls_in(record: Json) -> list[FoundCall]:
    if not isinstance(record, dict | list):
        raise Unreadable("is not an object")
    first = next(iter(record.values()), None) if isinstance(record, dict) else None
    if isinstance(first, Cell) and plain(first) in ("total", "totals", "grandtotal"):
        return []  # a spreadsheet's last row
    return list(_calls(record, {}, 0))


def _calls(value: Json, around: JsonObject, depth: int) -> Iterator[FoundCall]:
    if depth > MAX_DEPTH or not isinstance(value, dict | list):
        return
    if isinstance(value, list):
        for item in value:
            yield from _calls(item, around, depth + 1)
        return
    if isinstance(function := value.get("function"), dict) and "arguments" in function:
        value = {name: item for name, item in value.items() if name != "function"} | function
    keys, names = _keys(tuple(value)), set(map(plain, value))
    action = value.get(keys.get("action"))
    names_a_tool = plain(keys.get("action", "name")) != "name"  # a `name` alone may be a speaker's
    is_chat = _is_chat(value, names, "args" in keys) and ("content" in names or not names_a_tool)
    is_flat = depth < 3 and not is_chat and names_a_tool  # its arguments may stand beside the action
    if isinstance(action, str) and action.strip() and (is_flat or "args" in keys):
        call_id = value.get("call_id", value.get("id")) if "type" in value else None
        yield FoundCall(value, keys, around, call_id if isinstance(call_id, str) else None)
        return
    if not is_chat and (names & {"args", "arguments"} or (is_flat and not isinstance(action, dict))):
        raise Unreadable("has a call with no action")
    around = around | {
        part: value[keys[part]] for part in _INHERITED if value.get(keys.get(part)) is not None
    }
    for name, item in value.items():
        is_packed = plain(name) in CHAT or (isinstance(item, Cell) and plain(name) in ("response", "choices"))
        if plain(name) not in _NOT_CALLS:
            holds_json = is_packed and isinstance(item, str) and item.lstrip()[:1] in ("[", "{")
            yield from _calls(unpacked(item, name) if holds_json else item, around, depth + 1)
    if depth == 0 and not is_chat and names and all(isinstance(item, Cell) for item in value.values()):
        raise Unreadable("has no action")


def _is_chat(value: JsonObject, names: set[str], has_args: bool) -> bool:
    is_message = any(str(value.get(key)).lower() in _CHAT_ROLES for key in ("role", "Role", "ROLE"))
    return bool(names & _CHAT_KEYS) or isinstance(value.get("output"), list) or (is_message and not has_args)
