"""Propose a tool call before it runs, and report on it afterwards."""

import json
import secrets
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from signoff.coding_agents.hosts import call_in, outcome_in
from signoff.coding_agents.notes import Notes
from signoff.coding_agents.project import Project
from signoff.coding_agents.tools import AgentCall, as_action
from signoff.model.errors import SignoffError
from signoff.shell.parsing import parse_line

_REQUEST_SECONDS = 15


class Blocked(Exception):
    """Its text is for the model."""


@dataclass(frozen=True)
class HookRun:
    url: str
    token: str
    host: str
    project: Project
    payload: dict[str, Any]

    @cached_property
    def call(self) -> AgentCall:
        return call_in(self.payload, self.project.root)

    @cached_property
    def notes(self) -> Notes:
        return Notes(self.url, self.token)

    def before(self, deadline: float) -> str:
        """Return the call's action if it may run now."""
        action, args = as_action(self.call, self.project)
        self._pass_on_a_reply(args.get("command", ""))
        said = self.call.input.get("description") or self.call.input.get("instruction")
        reason = f"{self.host}, with {self.call.tool}: " + (
            str(said or "").strip()[:1000] or "no reason was given."
        )
        body = {"action": action, "args": args, "reason": reason, "claim": True}
        about, answer = waiting_call(action, args), {}
        if (key := self.notes.latest(about)) is None:
            key = new_key()
            try:
                answer = self._post("v1/proposals", body, {"Idempotency-Key": f'"{key}"'})
            finally:  # A retry must find the proposal, even if its answer was lost.
                if "permit" not in answer:
                    self.notes.add(about, key)
        if "permit" in answer:
            permit = {"id": answer["id"], "permit": answer["permit"]}
        else:
            from signoff.coding_agents.waiting import wait_for_a_permit

            permit = wait_for_a_permit(self, key, body, deadline)
        self.notes.add(self._running_call, permit | {"action": action})
        return action

    def after(self) -> None:
        if permit := self.notes.take(self._running_call):
            outcome, result = outcome_in(self.payload, permit["action"])
            body = {"permit": permit["permit"], "outcome": outcome, "result": result}
            self._post(f"v1/proposals/{permit['id']}/report", body, {})
        self.notes.forget_old_ones()

    @property
    def _running_call(self) -> list[Any]:
        """Gemini CLI gives a call no id."""
        session = self.payload.get("session_id") or self.payload.get("conversation_id")
        return ["running", session, self.payload.get("tool_use_id") or [self.call.tool, self.call.input]]

    def _pass_on_a_reply(self, command: str) -> None:
        """The model answers an approver with `signoff comment`, which must not need a card of its own."""
        line = parse_line(command if command.startswith("signoff comment p_") else "")
        if (
            len(line.commands) == 1
            and not line.unknown
            and len(words := line.commands[0].args) == 3
            and words[1].isidentifier()
        ):
            self._post(f"v1/proposals/{words[1]}/comments", {"text": words[2]}, {})
            raise Blocked(
                "SENT: The approver has your reply. Make the first call again, unchanged, to wait for them."
            )

    def _post(self, path: str, body: dict[str, Any], headers: dict[str, str]) -> dict[str, Any]:
        """Loading `Gate` would take longer than all the rest of an allowed call."""
        where = urlsplit(self.url)
        if where.scheme not in ("http", "https"):
            raise SignoffError("invalid_arguments", f"{self.url!r} is not the address of a gate.")
        headers = headers | {"Content-Type": "application/json"}
        request = Request(f"{self.url.rstrip('/')}/{path}", json.dumps(body).encode(), headers)
        request.add_unredirected_header("Authorization", f"Bearer {self.token.strip()}")
        opener = build_opener(ProxyHandler({} if where.hostname in ("127.0.0.1", "localhost") else None))
        try:
            try:
                return dict(json.load(opener.open(request, timeout=_REQUEST_SECONDS)))
            except HTTPError as refusal:
                problem = json.load(refusal)
                raise SignoffError(problem["code"], problem["detail"]) from None
        except (OSError, HTTPException) as error:
            raise SignoffError("unavailable", f"Signoff at {where.netloc} did not answer: {error}.") from None
        except (ValueError, TypeError, KeyError):
            raise SignoffError(
                "unexpected_response", f"{where.netloc} did not answer as Signoff does."
            ) from None


def new_key() -> str:
    return f"hook-{secrets.token_hex(16)}"


def waiting_call(action: str, args: dict[str, Any]) -> list[Any]:
    """What makes two calls the same one. An approver who revises a command doesn't resolve its paths."""
    resolved = ("reads", "writes") if action == "shell" else ()
    return ["waiting", action, {name: it for name, it in args.items() if name not in resolved and it != []}]
