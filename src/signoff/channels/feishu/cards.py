"""Feishu and Lark: cards as direct messages. Requester text goes only into `plain_text`."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import ClassVar
from urllib.parse import quote

import httpx
import structlog

from signoff.actions.http import Connections, describe
from signoff.channels.cards import ChatCard, chat_card
from signoff.channels.webhook import retry_after
from signoff.config.settings import FeishuSettings
from signoff.model.directory import Directory, Person
from signoff.model.values import JsonObject, coerce_json, fingerprint
from signoff.service.channel import Notification, Throttled, Undelivered, account_of

log = structlog.get_logger()
_INVALID_TOKEN = 99991663
_PERMANENT_ERRORS = (230011, 230013)  # the message was recalled; the person is out of the app's reach
_TOO_OFTEN = (99991400, 230020)
_DATA_LOSS_RULE = 230028  # the workspace refuses, say, an e-mail address in a message


class _Refused(Undelivered):
    code: object = None


@dataclass
class Feishu:
    deduplicates: ClassVar[bool] = True
    seconds_between_posts: ClassVar[float] = 0.2
    updatable_for: ClassVar[timedelta] = timedelta(days=14)
    updates_per_minute: ClassVar[int] = 1000

    settings: FeishuSettings
    public_url: str
    directory: Callable[[], Directory]
    connections: Connections
    _token: tuple[str, float] = ("", 0)

    def reaches(self, person: Person) -> bool:
        return person.feishu is not None

    def fingerprint(self, to: str, notification: Notification) -> str:
        return fingerprint(_content(chat_card(notification, to, self.public_url)))

    async def send(self, to: str, notification: Notification) -> str:
        account = account_of(self.directory(), to, "feishu", "Feishu account")
        same_each_try = fingerprint([notification.proposal.id, notification.event.id, to])[-40:]
        message = {"receive_id": account, "msg_type": "interactive", "uuid": same_each_try}
        path = "im/v1/messages?receive_id_type=open_id"
        sent = await self._show(
            to, notification, lambda card: self._call("POST", path, message | {"content": card})
        )
        return str(sent["data"]["message_id"])

    async def update(self, to: str, card: str, notification: Notification) -> None:
        path = f"im/v1/messages/{quote(card, safe='')}"
        await self._show(to, notification, lambda content: self._call("PATCH", path, {"content": content}))

    async def _show(
        self, to: str, notification: Notification, put: Callable[[str], Awaitable[JsonObject]]
    ) -> JsonObject:
        card = chat_card(notification, to, self.public_url)
        try:
            return await put(_content(card))
        except _Refused as refusal:
            if refusal.code != _DATA_LOSS_RULE:
                raise
        log.info("delivery.details_refused", channel="feishu")
        return await put(
            _content(card.as_link("This workspace does not allow its details in chat", with_state=False))
        )

    async def _call(self, method: str, path: str, body: JsonObject) -> JsonObject:
        if self._token[1] < monotonic():
            credentials = {"app_id": self.settings.app_id, "app_secret": self.settings.app_secret}
            issued = await self._request("POST", "auth/v3/tenant_access_token/internal", credentials, {})
            self._token = (issued["tenant_access_token"], monotonic() + issued["expire"] - 60)
        return await self._request(method, path, body, {"Authorization": f"Bearer {self._token[0]}"})

    async def _request(self, method: str, path: str, body: JsonObject, headers: dict[str, str]) -> JsonObject:
        url = f"{self.settings.api_url.rstrip('/')}/open-apis/{path}"
        try:
            response = await self.connections.for_reads.request(
                method, url, json=body, headers=headers, timeout=15
            )
        except httpx.HTTPError as error:
            raise Undelivered(describe(error)) from None
        try:
            reply = dict(response.json())
        except (ValueError, TypeError):
            reply = {}
        if reply.get("code") == 0:  # Feishu also reports errors with status 200.
            return reply
        if reply.get("code") == _INVALID_TOKEN:
            self._token = ("", 0)
        asked = response.headers.get("x-ogw-ratelimit-reset") or response.headers.get("Retry-After", "")
        words = coerce_json(str(reply.get("msg"))[:200])
        said = f"Feishu answered {response.status_code}, code {reply.get('code')}: {words}"
        wait = retry_after(asked, datetime.now(UTC))
        if response.status_code == httpx.codes.TOO_MANY_REQUESTS or reply.get("code") in _TOO_OFTEN:
            raise Throttled(wait)
        refusal = _Refused(said, permanent=reply.get("code") in _PERMANENT_ERRORS, retry_after=wait)
        refusal.code = reply.get("code")
        raise refusal


def _plain(text: str) -> JsonObject:
    return {"tag": "plain_text", "content": text}


def _content(card: ChatCard) -> str:
    elements: list[JsonObject] = [{"tag": "div", "text": _plain(card.state)}]
    for title, lines in card.sections:
        elements.append({"tag": "div", "text": {"tag": "lark_md", "content": f"**{title}**"}})
        elements.append({"tag": "div", "text": _plain("\n".join(lines))})
    if form := card.form:
        reason = {"tag": "input", "name": "comment", "placeholder": _plain(form.prompt)}
        buttons = [
            {
                "tag": "button",
                "action_type": "form_submit",
                "name": each.name,
                "type": each.style or "default",
            }
            | {"text": _plain(each.label), "value": form.vote | {"decision": each.name}}
            for each in form.buttons
        ]
        elements.append({"tag": "form", "name": "decision", "elements": [reason, *buttons]})
    link = {"tag": "button", "text": _plain("Open in the inbox"), "url": card.link}
    elements.append({"tag": "action", "actions": [link]})
    whole = {"config": {"update_multi": True}, "header": {"title": _plain(card.title)}, "elements": elements}
    return json.dumps(whole, ensure_ascii=False)
