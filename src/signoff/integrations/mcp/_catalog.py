"""List the upstream's tools, and map each gated one to its action."""

import asyncio
import hashlib
import logging
import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from mcp import Client, MCPError, types

from signoff.integrations import _tools
from signoff.integrations.mcp import _inspecting
from signoff.integrations.mcp._inspecting import ReadTool
from signoff.integrations.mcp._upstream import LOST, Upstream, cause_of
from signoff.model.errors import SetupError, suggest
from signoff.model.kinds import BUILT_IN
from signoff.model.values import JsonObject

log = logging.getLogger("signoff")

_ACTION_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:/-]{0,127}")
_MAX_PAGES = 1000
_START_SECONDS = 180
_WAIT_HELP = (
    "Get the outcome of a call that answered PENDING. It waits a few seconds, and may say PENDING again: "
    "people can take minutes or hours, so tell the user and come back later. It approves nothing."
)
_WAIT_SCHEMA: JsonObject = {
    "type": "object",
    "required": ["id"],
    "additionalProperties": False,
    "properties": {
        "id": {"type": "string", "description": "The id in the PENDING or QUESTION answer."},
        "reply": {"type": "string", "description": "Only after a QUESTION: your answer, for the approver."},
        "arguments": _tools.REPLY_SCHEMA["properties"]["arguments"],
    },
}


class Catalog:
    def __init__(
        self,
        upstream: Upstream,
        *,
        safe: Collection[str],
        prefix: str,
        asks: bool,
        inspect: Mapping[str, Sequence[ReadTool]] | None = None,
    ) -> None:
        if prefix and (len(prefix) > 40 or not _is_action_name(prefix)):
            raise SetupError(
                f"--prefix takes up to 40 letters, digits and _ . : / -, such as shop_, and not {BUILT_IN}"
            )
        self._upstream, self._prefix, self._patterns, self.inspect = upstream, prefix, safe, inspect or {}
        self.safe: frozenset[str] = frozenset()
        self._has_started, self._clashes = False, set[str]()
        # The name is prefixed, because some clients refuse two servers that share a tool's name.
        self.wait_tool = re.sub("[.:/]", "_", prefix) + "signoff_wait"
        own = {self.wait_tool: (_WAIT_HELP, _WAIT_SCHEMA)} | _tools.human_tools(ask=asks, notify=asks)
        self.own = {
            name: types.Tool(name=name, description=text, input_schema=schema)
            for name, (text, schema) in own.items()
        }
        self.tools: dict[str, types.Tool] = {}
        self.gated: dict[str, types.Tool] = {}  # by action

    async def start(self) -> None:
        try:
            await asyncio.wait_for(self._read(), _START_SECONDS)
        except Exception as error:
            raise SetupError(f"Can't list the upstream's tools. {cause_of(error)}") from None
        for pattern in self._patterns:
            if not any(_matches(name, pattern) for name in self.tools):
                raise SetupError(
                    f"--safe {pattern}: the MCP server has no such tool{suggest(pattern, self.tools)}"
                )
        for name, reads in self.inspect.items():
            _inspecting.check(name, reads, self.tools)
            if name in self.safe:
                raise SetupError(f"inspect of {name}: that tool is safe, so it is never gated")
            for other in {read.tool or name for read in reads} - {name, *self.safe}:
                raise SetupError(
                    f"inspect of {name}: {other} would run unapproved, so it must be a safe tool"
                )

    async def try_refresh(self, seconds: float | None) -> str | None:
        """If the tools can't be listed in time, keep the last list and return the cause."""
        try:
            await asyncio.wait_for(self._read(), seconds)
        except Exception as error:
            return cause_of(error)
        return None

    async def readings(self, tool: str, args: JsonObject) -> list[JsonObject]:
        return await _inspecting.readings(self._upstream, self.tools, tool, self.inspect.get(tool, ()), args)

    def action_of(self, tool: str) -> str:
        name = self._prefix + tool
        if _is_action_name(name):
            return name
        # The hash keeps `a b` and `a+b` apart. No tool may stand for one of Signoff's built-in actions.
        plain = re.sub("[^A-Za-z0-9_]", "_", tool)[:70]
        return f"{self._prefix}{plain}-{hashlib.sha256(tool.encode(errors='replace')).hexdigest()[:8]}"

    def listing(self) -> list[types.Tool]:
        return [*map(self._shown, self.tools.values()), *self.own.values()]

    def _shown(self, tool: types.Tool) -> types.Tool:
        if tool.name in self.safe:
            fits_all_revisions = (tool.output_schema or {}).get("type") == "object"
            output = tool.output_schema if fits_all_revisions else None
            return tool.model_copy(update={"execution": None, "output_schema": output})
        note = f"A call may need a person's approval. If it answers PENDING, use {self.wait_tool}."
        description = f"{tool.description or ''}\n\n{note}".strip()
        # A client checks every answer against an output schema, and "pending" would fit none.
        return tool.model_copy(update={"execution": None, "output_schema": None, "description": description})

    async def _read(self) -> None:
        tools: dict[str, types.Tool] = {}
        gated: dict[str, types.Tool] = {}
        clashes = []
        listed = await self._upstream.send(_all_tools, again_after=LOST)
        if not self._has_started:  # A tool that appears later is gated, whatever its name.
            names = (tool.name for tool in listed)
            self.safe = frozenset(
                name for name in names if any(_matches(name, each) for each in self._patterns)
            )
            self._has_started = True
        for tool in listed:
            action = self.action_of(tool.name)
            if tool.name in self.own:
                way_out = "give a --prefix" if tool.name == self.wait_tool else "leave out --ask"
                clashes.append(f"The MCP server has a tool {tool.name!r}, and so has the proxy; {way_out}.")
            elif action in gated and gated[action].name != tool.name:
                clashes.append(f"The tool {tool.name!r} would share an action with {gated[action].name!r}.")
            else:
                tools[tool.name] = tool
                gated |= {} if tool.name in self.safe else {action: tool}
        self.tools, self.gated = tools, gated
        for clash in set(clashes) - self._clashes:
            log.error("%s That tool is left out.", clash)
        self._clashes = set(clashes)


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _is_action_name(name: str) -> bool:
    return bool(_ACTION_NAME.fullmatch(name)) and not name.startswith(BUILT_IN)


async def _all_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    if client.server_capabilities.tools is None:
        return tools
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise MCPError(types.INTERNAL_ERROR, f"The list of tools goes on for more than {_MAX_PAGES} pages.")
