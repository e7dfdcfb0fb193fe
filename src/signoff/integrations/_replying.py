"""The tool with which a model answers an approver's question, or revises the call that was asked about.

A question ends the model's first call, whose proposal stays pending. The reply's call takes that proposal
over: it waits, and runs the first call's tool if it is approved.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from signoff.client import calls
from signoff.client.scripts import HttpRequest, Script, path_of, send
from signoff.integrations._tools import ToolCall, ToolReply, complete, error_reply
from signoff.model.errors import NotDone, SignoffError, invalid
from signoff.model.values import JsonObject, exact, parse
from signoff.model.views import REQUEST_ID, Proposal

TOO_LATE = "Your changed arguments came too late, and were not used."


def send_reply(asked: Proposal, given: Mapping[str, Any], request_id: str) -> Script[str]:
    """It is safe to repeat. It returns what the model must know besides the outcome, if anything."""
    text, changes = given.get("reply"), given.get("arguments") or {}
    changes = parse(changes) if isinstance(changes, str) else changes  # some models can only send text
    if not (isinstance(text, str) and text.strip()):
        raise invalid({"reply": "must be your answer, as text"})
    if not isinstance(changes, dict):
        raise invalid({"arguments": "must be an object"})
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
    first: Proposal | None = None  # the first revision of what was asked about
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
        reply = yield from complete(first, seconds, questions=True)
        return replace(reply, text=f"{reply.text} {self._note}".strip())

    def tool_among(self, names: Iterable[str]) -> str:
        action = self.first and self.first.action
        found = [name for name in names if self.actions.get(name, name) == action]
        if len(found) != 1:
            raise NotDone(
                f"{len(found)} tools of this agent have the action {action}, so none could be chosen"
            )
        return found[0]

    @property
    def first_args(self) -> JsonObject:
        return self.first.args if self.first else {}


def known_to(schema: JsonObject, approved: JsonObject) -> JsonObject:
    """The arguments as the model might have sent them to a tool with this schema."""
    return {name: value for name, value in approved.items() if name in schema.get("properties", approved)}
