"""Read a YAML 1.2 file into plain values, and keep each value's line for error messages."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.reader import ReaderError

from signoff.model.errors import ConfigError, SetupError, SignoffError, field_path, suggest
from signoff.model.values import MAX_DEPTH, Json, JsonObject, Location, exact

MAX_FILE_BYTES = 2 * 1024 * 1024
_MAX_VALUES = 200_000
_PLAIN = {f"tag:yaml.org,2002:{kind}" for kind in ("null", "bool", "int", "float")}
_TAGGED = re.compile(r"(&\S+\s+)?!")
_MERGE = "tag:yaml.org,2002:merge"
_WORDING = {
    "missing": "is required",
    "model_type": "must be a mapping",
    "dict_type": "must be a mapping",
    "tuple_type": "must be a list",
    "string_type": "must be text; put it in quotes",
}


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise SetupError(f"{path}: is larger than {MAX_FILE_BYTES // 2**20} MiB")
    return data


class Document:
    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self._lines: dict[Location, int] = {(): 1}
        self._text = self._decode(data)
        self._yaml = YAML(typ="safe", pure=True)
        self._count = 0
        root = self._compose()
        self.value: Json = None if root is None else self._read(root, ())

    def wrap(self, key: str) -> None:
        """Treat the file as if its content stood under `key`."""
        self.value = {key: self.value}
        self._lines = {(): 1} | {(key, *at): line for at, line in self._lines.items()}

    def error(self, at: Location, problem: str) -> SetupError:
        known = next(at[:length] for length in range(len(at), -1, -1) if at[:length] in self._lines)
        return self._error_on(self._lines[known], f"{_spell(at)}: {problem}" if at else problem)

    @contextmanager
    def locating(self, model: type[BaseModel], *prefix: str | int) -> Iterator[None]:
        """Turn validation errors into errors that name the file and the line."""
        try:
            yield
        except ConfigError as error:
            raise self.error((*prefix, *error.at), str(error)) from None
        except ValidationError as error:
            # A misspelt key also shows as a missing one; the spelling is the cause, so it comes first.
            found = sorted(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
            found = [detail for detail in found if detail["type"] != "too_short" or len(found) == 1]
            raise SetupError("\n".join(str(self._located(detail, model)) for detail in found[:20])) from None

    def _located(self, detail: ErrorDetails, model: type[BaseModel]) -> SetupError:
        at = tuple(part for part in detail["loc"] if part != "[key]")
        cause = detail.get("ctx", {}).get("error")
        if detail["type"] == "extra_forbidden":
            return self.error(at, f"unknown key{suggest(str(at[-1]), _keys_at(model, at[:-1]))}")
        if detail["type"] == "literal_error":
            return self.error(at, f"{detail['input']!r} is not one of {detail['ctx']['expected']}")
        problem = _WORDING.get(detail["type"]) or str(cause or detail["msg"]).replace("Input should", "must")
        return self.error((*at, *getattr(cause, "at", ())), problem)

    def _error_on(self, line: int, problem: str) -> SetupError:
        return SetupError(f"{self.path}:{line}: {problem}")

    def _decode(self, data: bytes) -> str:
        try:
            text = data.decode(json.detect_encoding(data))
        except UnicodeDecodeError as error:
            line = data[: error.start].count(b"\n") + 1
            raise self._error_on(line, "this is not UTF-8 or UTF-16 text; save the file as UTF-8") from None
        return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")

    def _compose(self) -> Node | None:
        try:
            root: Node | None = self._yaml.compose(self._text)
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            opened = error.context_mark
            context = f" ({error.context} from line {opened.line + 1})" if error.context and opened else ""
            hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
            if "\xa0" in "".join(self._text.split("\n")[max(mark.line - 1, 0) : mark.line + 1]):
                hint = "; there is a no-break space on this line or the one above"
            raise self._error_on(mark.line + 1, f"not valid YAML: {error.problem}{context}{hint}") from None
        except ReaderError as error:
            line = self._text[: error.position].count("\n") + 1
            raise self._error_on(
                line, f"the control character U+{error.character:04X} is not allowed"
            ) from None
        except RecursionError:
            raise self._error_on(1, f"is nested more than {MAX_DEPTH} levels deep") from None
        return root

    def _read(self, node: Node, at: Location) -> Json:
        self._lines.setdefault(at, node.start_mark.line + 1)
        self._count += 1
        if len(at) > MAX_DEPTH or self._count > _MAX_VALUES:
            raise self.error(
                at[:3], f"has more than {MAX_DEPTH} levels or {_MAX_VALUES} values, aliases included"
            )
        if _TAGGED.match(self._text, node.start_mark.index):
            # YAML would drop the `!` of `when: ! safe` as a tag, which would invert the rule.
            raise self.error(at, "YAML reads a leading ! as a tag; put the value in quotes, or write `not`")
        if isinstance(node, MappingNode):
            return self._mapping(node, at)
        if isinstance(node, SequenceNode):
            return [self._read(item, (*at, index)) for index, item in enumerate(node.value)]
        try:
            return exact(self._yaml.constructor.construct_object(node) if node.tag in _PLAIN else node.value)
        except (SignoffError, ValueError) as error:
            raise self.error(
                at, error.errors["body"] if isinstance(error, SignoffError) else str(error)
            ) from None

    def _mapping(self, node: MappingNode, at: Location) -> JsonObject:
        merged: JsonObject = {}
        own: JsonObject = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if key.tag == _MERGE:
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(source, MappingNode):
                        raise self._error_on(line, "<< takes a mapping or a list of them")
                    merged = self._read(source, (*at, "<<")) | merged
            elif not isinstance(key.value, str):
                raise self._error_on(
                    line, "a key must be text; put a value that starts with { or [ in quotes"
                )
            elif key.value in own:
                raise self._error_on(
                    line, f"the key {key.value!r} is repeated; first on line {self._lines[*at, key.value]}"
                )
            else:
                self._lines[*at, key.value] = line
                own[key.value] = self._read(value, (*at, key.value))
        return merged | own


def _spell(at: Location) -> str:
    """Rules are counted from 1, as on cards and in the audit trail."""
    match at:
        case ("rules", int(index), *rest):
            return f"rule {index + 1}" + (f", {field_path(*rest)}" if rest else "")
    return field_path(*at)


def _keys_at(model: type[BaseModel], at: Location) -> list[str]:
    for part in at:
        if isinstance(part, str) and part in model.model_fields:
            model = _model_in(model.model_fields[part].annotation) or model
    return list(model.model_fields)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next((found for part in get_args(annotation) if (found := _model_in(part))), None)
