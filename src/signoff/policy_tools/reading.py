"""Turn a call that was found in a file into a `PastCall`, with its values as the gate would have them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from signoff.actions.definition import Definition
from signoff.config.live import LiveConfig
from signoff.model.errors import SignoffError
from signoff.model.state import Request
from signoff.model.values import Json, JsonObject, exact
from signoff.policy.shapes import Shape
from signoff.policy_tools.columns import plain
from signoff.policy_tools.finding import FoundCall, unpacked
from signoff.policy_tools.records import Cell
from signoff.policy_tools.replay import Decision, Judgement, PastCall, PastStep
from signoff.policy_tools.spellings import Spellings, Unreadable, truth
from signoff.policy_tools.tally import Remarks
from signoff.service.arguments import normalise_args

_DECISIONS: Mapping[str, Decision | None] = {
    **dict.fromkeys(("approved", "approve", "accepted", "yes", "true"), "approved"),
    **dict.fromkeys(("rejected", "reject", "declined", "denied", "no", "false"), "rejected"),
    **dict.fromkeys(("changed", "revised", "edited"), "changed"),
    **dict.fromkeys(("pending", "expired", "withdrawn"), None),
}
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
_DECIMALS = re.compile(r"[.,]\d\d?$")
_BLANKS = ("", "null", "none", "n/a", "#n/a", "na", "nan", "-", "\\n")


@dataclass
class CallReader:
    live: LiveConfig
    spellings: Spellings
    remarks: Remarks
    requester: str
    supplied: Mapping[str, str]
    at: datetime | None

    def __post_init__(self) -> None:
        self._field: Callable[..., tuple[tuple[str, ...], Shape] | None] = lru_cache(1024)(self._find_field)

    def read(self, found: FoundCall, action: Definition, where: str) -> PastCall:
        parts, columns = self._parts(found, action, where)
        at, decided = self._time(parts.get("time"), where), _decision(parts.get("decision"))
        if "requester" not in parts:
            self.remarks.note(f"no requester, so taken as {self.requester}'s (--requester)", where)
        requester, facts = str(parts.get("requester", self.requester)), self._facts(parts, columns)
        confidence, evidence = self._confidence(parts.get("confidence")), _evidence(parts.get("evidence"))
        try:
            args = normalise_args(self.live, action.name, self._args(action, parts, columns))
        except SignoffError as error:
            why = f"{action.name}: {error.detail}"
            return PastCall(where, action.name, (), requester, at, decided, Judgement("invalid", why))
        try:
            if facts is not None:
                facts = action.normalise_facts(exact(facts, "facts"))
        except SignoffError as error:
            raise Unreadable(f"its facts don't fit the action's schema: {error.detail}") from None
        if action.inspect is None and facts:
            self.remarks.note(f"facts were used, though {action.name} has no `inspect` to fetch them", where)
        facts = {} if facts is None and action.inspect is None else facts
        request = Request(action=action.name, args=args, reason="", evidence=evidence, confidence=confidence)
        steps, ended_at = (PastStep(request, facts),), at if decided in ("rejected", "changed") else None
        return PastCall(where, action.name, steps, requester, at, decided, ended_without_effect_at=ended_at)

    def _parts(self, found: FoundCall, action: Definition, where: str) -> tuple[JsonObject, JsonObject]:
        """The call's own parts, and the arguments and facts that have a column each."""
        parts, columns, is_flat = dict(found.around), dict[str, Json](), "args" not in found.keys
        named = {name: part for part, name in found.keys.items()}
        for name, value in found.record.items():
            part = named.get(name)
            may_be_field = part is None or (is_flat and part != "action")
            field = self._field(action.name, name, is_flat) if may_be_field else None
            if field and (field[1].type == "string" or not _is_blank(value)):
                holder = columns
                for key in field[0][:-1]:
                    if not isinstance(holder := holder.setdefault(key, {}), dict):
                        raise Unreadable(f"{name} is inside another column's value")
                holder[field[0][-1]] = (
                    self._typed(value, field[1], name) if isinstance(value, Cell) else value
                )
                if field[0][-1] in action.options.money and _DECIMALS.search(str(value)):
                    self.remarks.note(f"{name!r} has decimals, but is read as minor units", where)
            elif part and not field and not _is_blank(value):
                parts[part] = str(value) if isinstance(value, Cell) else value
            elif not (field or part or _is_blank(value)) and name not in ("id", "type", "call_id"):
                self.remarks.note(f"{name!r} is not used", where)
        # A spreadsheet may keep the day and the time of day apart.
        if _TIME_OF_DAY.match(str(parts.get("time"))):
            day = next((value for name, value in found.record.items() if plain(name) == "date"), "")
            parts["time"] = f"{day} {parts['time']}"
        return parts, columns

    def _find_field(self, name: str, column: str, is_flat: bool) -> tuple[tuple[str, ...], Shape] | None:
        """The path and the schema of the argument or fact that a column holds, if it holds one."""
        action = self.live.actions[name]
        shapes = {"args": Shape.of(action.args_schema), "facts": Shape.of(action.facts_schema or {})}
        first, *keys = column.split(".")
        root = {"args": "args", "arguments": "args", "facts": "facts"}.get(plain(first)) if keys else None
        if root is None:
            keys, among = [first, *keys], shapes if is_flat else ("facts",)
            root = next((one for one in among if plain(first) in map(plain, shapes[one].properties)), None)
        if root is None:
            return None
        path, shape = [root], shapes[root]
        for key in keys:
            alike = (known for known in shape.properties if plain(known) == plain(key))
            path.append(key if key in shape.properties else next(alike, key))
            shape = shape.field(path[-1])
        return tuple(path), shape

    def _typed(self, text: str, shape: Shape, name: str) -> Json:
        kind = shape.type
        if kind in ("array", "object") or (kind is None and text[:1] in ("[", "{")):
            return unpacked(str(text), name)
        if kind is None and text.casefold() in ("true", "false"):
            kind = "boolean"
        if kind is None and re.fullmatch(r"-?(0|[1-9][\d.,]*|0[.,]\d+)", text):
            kind = "number"
        try:
            if kind in ("integer", "number"):
                return self.spellings.number(text)
            return truth(text) if kind == "boolean" else str(text)
        except Unreadable as error:
            raise Unreadable(f"{name}: {error}") from None

    def _args(self, action: Definition, parts: JsonObject, columns: JsonObject) -> JsonObject:
        try:
            given = unpacked(parts.get("args", {}), "args")
        except Unreadable:
            given = None
        if not isinstance(given, dict):  # models do write such calls, so this is no bad row
            raise SignoffError("invalid_arguments", "its arguments are not a JSON object")
        args: JsonObject = given | columns.get("args", {})
        for name, text in self.supplied.items():
            field = self._field(action.name, name, True)
            if field and field[0] == ("args", name) and name not in args:
                args[name] = self._typed(text, field[1], f"--set {name}")
        return args

    def _facts(self, parts: JsonObject, columns: JsonObject) -> JsonObject | None:
        if not isinstance(given := unpacked(parts.get("facts", {}), "facts"), dict):
            raise Unreadable("its facts are not an object")
        return given | columns.get("facts", {}) or ({} if "facts" in parts else None)

    def _time(self, given: Json, where: str) -> datetime | None:
        if _is_blank(given):
            taken = (
                "so taken as at --at" if self.at else "so not in cards a day, nor judged by a limit (--at)"
            )
            self.remarks.note(f"no time, {taken}", where)
            return self.at and self.at.astimezone(UTC)
        if (time := self.spellings.time(given)).tzinfo is None:
            self.remarks.note(f"a time with no zone, so taken as {self.spellings.zone} (--time-zone)", where)
        return self.spellings.placed(time).astimezone(UTC)

    def _confidence(self, given: Json) -> float | None:
        if isinstance(given, str):
            given = self.spellings.number(given.removesuffix("%").strip()) / (100 if "%" in given else 1)
        if given is not None and (type(given) not in (int, float) or not 0 <= given <= 1):
            raise Unreadable("its confidence must be a number from 0 to 1")
        return None if given is None else float(given)


def _is_blank(value: Json) -> bool:
    return value is None or (isinstance(value, str) and value.casefold() in _BLANKS)


def _decision(given: Json) -> Decision | None:
    if _is_blank(given):
        return None
    if (word := str(given).strip().casefold()) not in _DECISIONS:
        raise Unreadable(f"its decision {word[:60]!r} is not approved, rejected, changed, pending or expired")
    return _DECISIONS[word]


def _evidence(given: Json) -> tuple[Json, ...]:
    if isinstance(given, str):
        given = unpacked(given, "evidence") if given.startswith("[") else [given]
    if not (isinstance(given or [], list) and all(isinstance(item, str | dict) for item in given or ())):
        raise Unreadable("its evidence must be a list of strings and objects")
    try:
        return tuple(exact(given or [], "evidence"))
    except SignoffError as error:
        raise Unreadable(error.detail) from None
