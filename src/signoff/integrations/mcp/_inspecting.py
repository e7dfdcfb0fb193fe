"""Run read tools as a gated tool's `inspect`. Their output is evidence, and the precondition."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from mcp import MCPError, types
from pydantic import BeforeValidator, Field

from signoff.integrations.mcp import _results
from signoff.integrations.mcp._upstream import LOST, Upstream
from signoff.model.errors import SetupError, suggest
from signoff.model.values import Frozen, Json, JsonObject, coerce_json, fingerprint

_MOST_SHOWN_CHARS = 100_000  # of all of a call's readings; a proposal holds 256 KiB
_READ_SECONDS = 60


class ReadTool(Frozen):
    """It gets those of the call's arguments that it lists too."""

    tool: str | None = None  # by default the gated tool itself, as a dry run
    arguments: dict[str, str] = Field(default_factory=dict)  # its own names, each with the call's
    fixed: dict[str, Any] = Field(default_factory=dict, alias="with")


def _listed(given: Json) -> Json:
    return [
        {"tool": each} if isinstance(each, str) else each
        for each in (given if isinstance(given, list) else [given])
    ]


ReadTools = Annotated[tuple[ReadTool, ...], BeforeValidator(_listed), Field(min_length=1, max_length=10)]


def check(gated: str, reads: Sequence[ReadTool], tools: Mapping[str, types.Tool]) -> None:
    for read in reads:
        for name in {gated, read.tool or gated} - tools.keys():
            raise SetupError(f"inspect of {gated}: the MCP server has no tool {name!r}{suggest(name, tools)}")
        if (read.tool or gated) == gated and not any(read.fixed.values()):
            raise SetupError(
                f"inspect of {gated}: it would run the tool itself; give `with`, such as dryRun: true"
            )
        # A server that ignores an unknown `dry_run` would do the real thing.
        for tool, names in (
            (read.tool or gated, {*read.fixed, *read.arguments}),
            (gated, set(read.arguments.values())),
        ):
            for name in names - _names(tools[tool]):
                raise SetupError(
                    f"inspect of {gated}: {tool} has no argument {name!r}{suggest(name, _names(tools[tool]))}"
                )
        own = tools[read.tool or gated].input_schema.get("required") or ()
        for name in set(own) - {*read.fixed, *read.arguments, *_names(tools[gated])}:
            raise SetupError(
                f"inspect of {gated}: {read.tool} needs {name!r}; give it in `arguments` or `with`"
            )


def _names(tool: types.Tool) -> set[str]:
    return set(tool.input_schema.get("properties") or ())


async def readings(
    upstream: Upstream,
    tools: Mapping[str, types.Tool],
    gated: str,
    reads: Sequence[ReadTool],
    args: JsonObject,
) -> list[JsonObject]:
    """A tool's error is an output too: a file that isn't there must still not be there."""
    check(gated, reads, tools)
    found = []
    for read in reads:
        name = read.tool or gated
        sources = {each: each for each in _names(tools[name])} | read.arguments
        given = {own: args[theirs] for own, theirs in sources.items() if theirs in args} | read.fixed
        result = await _read(upstream, name, given)
        whole = result.model_dump(
            mode="json", by_alias=True, exclude_none=True, include={"content", "structured_content"}
        )
        text = coerce_json(_results.text_of(result)).encode()
        most = _MOST_SHOWN_CHARS // len(reads)
        reading = {
            "inspect": name,
            "error" if result.is_error else "output": text[:most].decode(errors="ignore"),
        }
        reading |= {"not_shown": f"Its last {len(text) - most:,} bytes."} if len(text) > most else {}
        found.append(
            reading
            | {"digest": fingerprint(coerce_json(whole)), "observed_at": datetime.now(UTC).isoformat()}
        )
    return found


async def _read(upstream: Upstream, name: str, args: JsonObject) -> types.CallToolResult:
    try:
        return await upstream.send(
            lambda client: client.call_tool(name, args, read_timeout_seconds=_READ_SECONDS), again_after=LOST
        )
    except MCPError as error:
        if not upstream.has_answered_with(error):
            raise
        return types.CallToolResult(content=[types.TextContent(text=error.message)], is_error=True)


def what_changed(shown: Sequence[str | JsonObject], now: Sequence[JsonObject]) -> str | None:
    before = [each for each in shown if isinstance(each, dict) and "inspect" in each]
    if len(before) != len(now):
        return "the proxy's `inspect` is no longer the one that was shown"
    changed = [
        new["inspect"] for old, new in zip(before, now, strict=True) if old.get("digest") != new["digest"]
    ]
    return (
        f"{' and '.join(changed)} no longer {'give' if changed[1:] else 'gives'} what was shown"
        if changed
        else None
    )
