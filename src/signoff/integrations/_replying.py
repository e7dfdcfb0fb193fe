"""The tool with which a model answers an approver's question, or revises the call that was asked about.

A question ends the model's first call, whose proposal stays pending. The reply's call takes that proposal
over: it waits, and runs the first call's tool if it is approved.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from signoff.client import admin_calls, calls
from signoff.client.scripts import HttpRequest, Script, path_of, send
from signoff.integrations._tools import ToolCall, ToolReply, complete, error_reply
from signoff.model.errors import NotDone, SignoffError, invalid
from signoff.model.values import JsonObject, exact, parse
from signoff.model.views import REQUEST_ID, Proposal

log = logging.getLogger("signoff")

TOO_LATE = "Your changed arguments came too late, and were not used."


def changes_in(given: Mapping[str, Any]) -> JsonObject:
    changes = given.get("arguments") or {}
    changes = parse(changes) if isinstance(changes, str) else changes  # some models can only send text
    if not isinstance(changes, dict):
        raise invalid({"arguments": "must be an object"})
    return changes


def send_reply(asked: Proposal, given: Mapping[str, Any], request_id: str) -> Script[str]:
    """It is safe to repeat. It returns what the model must know besides the outcome, if anything."""
    text, changes = given.get("reply"), changes_in(given)
    if not (isinstance(text, str) and text.strip()):
        raise invalid({"reply": "must be your answer, as text"})
    route, body = "/comments", dict[str, Any](text=text)
    if (args := asked.args | changes) != asked.args:
        route, body = "/revisions", {"digest": asked.digest, "args": args, "comment": text}
    try:
        yield from send(
            HttpRequest("POST", path_of(asked.id, route), exact(body), headers={REQUEST_ID: request_id})
        )
    except SignoffError as error:
        if error.code not in ("already_decided", "expired"):
            raise
        return TOO_LATE if "args" in body else ""
    return ""


@dataclass
class Replying:
    call: ToolCall
    actions: Mapping[str, str]  # by tool
    schemas: Mapping[str, JsonObject]  # of the agent's gated tools
    first: Proposal | None = None  # the first revision of what was asked about
    defaults: JsonObject = field(default_factory=dict)  # the arguments that only its action added
    _note: str = ""

    def send(self) -> Script[Proposal]:
        given = self.call.args if self.call.sent is None else self.call.sent
        asked = yield from calls.get(str(given.get("id")))
        if asked.reference != self.call.reference or not any(each.needs_reply for each in asked.comments):
            raise invalid({"id": "must be the one in a QUESTION answer of this conversation"})
        first = asked
        while first.supersedes:
            first = yield from calls.get(first.supersedes)
        self.first, self._note = first, (yield from send_reply(asked, given, self.call.key))
        return first

    def send_and_complete(self, seconds: float | None) -> Script[ToolReply]:
        try:
            first = yield from self.send()
        except SignoffError as error:
            return error_reply(error)
        if len(self.tools_of(first.action)) == 1:
            self.defaults = yield from _defaults(first, self.schemas[self.tool])
        reply = yield from complete(first, seconds, questions=True)
        return replace(reply, text=f"{reply.text} {self._note}".strip())

    def tools_of(self, action: str) -> list[str]:
        return [name for name in self.schemas if self.actions.get(name, name) == action]

    @property
    def tool(self) -> str:
        action = self.first.action if self.first else ""
        if len(found := self.tools_of(action)) != 1:
            raise NotDone(
                f"{len(found)} tools of this agent have the action {action}, so none could be chosen"
            )
        return found[0]


def _defaults(first: Proposal, schema: JsonObject) -> Script[JsonObject]:
    """Only these may be kept from the tool. We no longer know what the model sent, so we ask the gate."""
    known = known_to(schema, first.args)
    if known.keys() == first.args.keys() or first.run_by != "requester":
        return {}
    try:
        filled = yield from admin_calls.check(first.action, known, on_behalf_of=first.on_behalf_of)
    except SignoffError as error:  # The tool then refuses the arguments that it doesn't know.
        log.warning("Could not find the defaults of %s: %s", first.action, error.code)
        return {}
    return {name: value for name, value in filled.args.items() if name not in known}


def known_to(schema: JsonObject, approved: JsonObject) -> JsonObject:
    """The arguments as the model might have sent them to a tool with this schema."""
    return {name: value for name, value in approved.items() if name in schema.get("properties", approved)}
