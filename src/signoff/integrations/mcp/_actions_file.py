"""Write the gated tools as a file of actions, for the gate's `actions_from`."""

import json
from collections.abc import Callable, Mapping
from io import StringIO
from pathlib import Path
from textwrap import indent

from mcp import types
from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from signoff.integrations.mcp._schemas import UnsupportedSchema, translated
from signoff.model.errors import ConfigError, SetupError, SignoffError, field_path
from signoff.model.values import Json, JsonObject, exact

# A check raises `ConfigError` if the gate would refuse the schema.
SchemaCheck = Callable[[JsonObject], object]

_HEAD = """\
# Written by `signoff mcp --write-actions`. Load it with `actions_from`, and edit it as you like.
#
# A tool that answers with `isError` may have done part of its work first, so its proposal ends as
# `errored`, and the model may go on. If a tool's errors always mean that it did nothing, uncomment its
# `failed_when`. If a repeat after an error could do harm, as with a payment, add
# `errors_are_unknown: true`: the same call is then held until an operator has settled the first.
"""
_FAILED_WHEN = "# failed_when: result.isError  # only if an error means that nothing was done\n"


def as_text(gated: Mapping[str, types.Tool], check: SchemaCheck) -> tuple[str, list[str]]:
    """The file, and a warning for each tool that is left out."""
    entries, warnings = [], []
    for action, tool in sorted(gated.items()):
        name = json.dumps(tool.name)  # one line of ASCII, so that it can't break out of a comment
        try:
            schema = _loadable(tool.input_schema, check)
        except (UnsupportedSchema, SignoffError, RecursionError, TypeError) as error:
            why = json.dumps(str(error)[:300])
            warnings.append(f"The tool {name} is left out, and won't run until you declare {action}: {why}")
            entries.append(f"# {warnings[-1]}\n")
            continue
        key, rest = _yaml({action: {"args": schema}}).split("  args:", 1)
        origin = "" if action.endswith(tool.name) else f"# The tool {name}.\n"
        entries.append(f"{origin}{key}  {_FAILED_WHEN}  args:{rest}")
    opening = "actions:\n" if len(entries) > len(warnings) else "actions: {}\n"
    return _HEAD + opening + indent("\n".join(entries), "  "), warnings


def save(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        if path.read_bytes() != text.encode():
            raise SetupError(
                f"{path} exists and differs from what the server gives now, so it is left as it is. "
                "Delete it, or write to another file and merge the two."
            ) from None


def _loadable(given: JsonObject, check: SchemaCheck) -> JsonObject:
    schema: JsonObject = exact(translated(given), "actions", "NAME", "args")
    while True:
        try:
            check(schema)
            return schema
        except ConfigError as error:
            problem, at = str(error), error.at
        holder: Json = schema
        for step in at[:-1]:
            holder = holder[step]
        if not at or at[-1] != "default" or "does not fit" not in problem:
            raise UnsupportedSchema(f"{field_path('args', *at)} {problem}")
        # An example is null for a string. The tool applies its own default anyway.
        holder["x-default"] = holder.pop("default")


class _Representer(SafeRepresenter):
    def represent_scalar(self, tag: Json, value: Json, style: Json = None, anchor: Json = None) -> Json:
        """Line breaks and control characters are escaped, so that text reads back as it was."""
        return super().represent_scalar(tag, value, style if value.isprintable() else '"', anchor)


def _yaml(value: JsonObject) -> str:
    writer, text = YAML(typ="safe", pure=True), StringIO()
    writer.Representer, writer.default_flow_style, writer.width = _Representer, False, 2**30
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump(value, text)
    return text.getvalue()
