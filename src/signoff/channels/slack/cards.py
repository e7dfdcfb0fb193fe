"""Slack: cards as direct messages. Requester text goes only into `plain_text`, where no markup is live."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from html import escape
from http import HTTPStatus
from http.client import HTTPException
from typing import ClassVar

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError

from signoff.actions.threads import on_a_daemon_thread
from signoff.channels.cards import ChatCard, chat_card
from signoff.channels.webhook import retry_after
from signoff.config.settings import SlackSettings
from signoff.model.directory import Directory, Person
from signoff.model.values import Json, JsonObject, fingerprint
from signoff.service.channel import Notification, Throttled, Undelivered, account_of

_SECTION_CHARS = 3000
_PERMANENT_ERRORS = {
    "channel_not_found",
    "user_not_found",
    "user_disabled",
    "message_not_found",
    "invalid_blocks",
}


@dataclass(frozen=True)
class Slack:
    deduplicates: ClassVar[bool] = False
    seconds_between_posts: ClassVar[float] = 1
    updatable_for: ClassVar[timedelta] = timedelta.max

    settings: SlackSettings
    public_url: str
    directory: Callable[[], Directory]

    @cached_property
    def web(self) -> WebClient:
        return WebClient(
            self.settings.bot_token, base_url=self.settings.api_url, timeout=15, retry_handlers=[]
        )

    @property
    def updates_per_minute(self) -> int:
        return self.settings.updates_per_minute

    def reaches(self, person: Person) -> bool:
        return person.slack is not None

    def fingerprint(self, to: str, notification: Notification) -> str:
        return fingerprint(self._message(to, notification))

    async def send(self, to: str, notification: Notification) -> str:
        account = account_of(self.directory(), to, "slack", "Slack account")
        posted = await self._call(
            "chat.postMessage", channel=account, unfurl_links=False, **self._message(to, notification)
        )
        return json.dumps({"channel": posted["channel"], "ts": posted["ts"]})

    async def update(self, to: str, card: str, notification: Notification) -> None:
        await self._call("chat.update", **json.loads(card), **self._message(to, notification))

    async def send_ephemeral(self, channel: str, account: str, text: str) -> None:
        await self._call(
            "chat.postEphemeral", channel=channel, user=account, text="Signoff", blocks=[*_sections(text)]
        )

    def _message(self, to: str, notification: Notification) -> JsonObject:
        card = chat_card(notification, to, self.public_url)
        return {"text": card.title, "blocks": list(_blocks(card))}

    async def _call(self, method: str, **arguments: Json) -> JsonObject:
        try:
            reply = await on_a_daemon_thread(lambda: self.web.api_call(method, json=arguments))
        except SlackApiError as refusal:  # The SDK also raises this for a 200 with `ok: false`.
            response = refusal.response
            is_json = isinstance(getattr(response, "data", None), dict)
            code = str(response.get("error") or "")[:100] if is_json else ""
            headers = {name.lower(): value for name, value in getattr(response, "headers", {}).items()}
            wait = retry_after(str(headers.get("retry-after", "")), datetime.now(UTC))
            if getattr(response, "status_code", None) == HTTPStatus.TOO_MANY_REQUESTS:
                raise Throttled(wait) from None
            raise Undelivered(
                f"Slack refused {method}: {code}", permanent=code in _PERMANENT_ERRORS, retry_after=wait
            ) from None
        except (SlackClientError, HTTPException, OSError) as error:
            raise Undelivered(f"{type(error).__name__}: {error}") from None
        return {"channel": reply.get("channel"), "ts": reply.get("ts")}


def _plain(text: str) -> JsonObject:
    return {"type": "plain_text", "text": text, "emoji": False}


def _sections(text: str) -> Iterator[JsonObject]:
    part = ""
    for char in (escape(each, quote=False) for each in text):
        if len((part + char).encode("utf-16-le")) > 2 * _SECTION_CHARS:
            yield {"type": "section", "text": _plain(part)}
            part = ""
        part += char
    yield {"type": "section", "text": _plain(part)}


def _blocks(card: ChatCard) -> Iterator[JsonObject]:
    yield {"type": "header", "text": _plain(card.title[:150])}
    yield from _sections(card.state)
    for title, lines in card.sections:
        yield {"type": "section", "text": {"type": "mrkdwn", "text": f"*{title}*"}}
        yield from _sections("\n".join(lines))
    buttons: list[JsonObject] = [
        {"type": "button", "action_id": "open", "text": _plain("Open in the inbox"), "url": card.link}
    ]
    if form := card.form:
        reason = {"type": "plain_text_input", "action_id": "comment", "max_length": 1000}
        label = _plain(form.prompt)
        yield {"type": "input", "block_id": "comment", "optional": True, "label": label, "element": reason}
        buttons[:0] = [
            {
                "type": "button",
                "action_id": each.name,
                "text": _plain(each.label),
                "value": json.dumps(form.vote),
            }
            | ({"style": each.style} if each.style else {})
            for each in form.buttons
        ]
    yield {"type": "actions", "elements": buttons}
