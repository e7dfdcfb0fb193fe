"""Clicks from Slack, over signed HTTP or Socket Mode. Both are acknowledged first and decided after."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import parse_qs

import structlog
from fastapi import APIRouter, Request, Response
from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.client import BaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from signoff.channels.clicks import Click, Clicks, not_signed
from signoff.channels.slack.cards import Slack
from signoff.config.settings import SlackSettings
from signoff.http_bodies import raw_body
from signoff.model.values import Json
from signoff.service.channel import Undelivered

log = structlog.get_logger()


class SlackDoor:
    def __init__(self, settings: SlackSettings, clicks: Clicks) -> None:
        self._settings, self._clicks = settings, clicks
        self._slack = Slack(settings, "", lambda: clicks.door.live.directory)

    def router(self) -> APIRouter:
        router = APIRouter()
        if self._settings.signing_secret:
            router.add_api_route("/channels/slack", self._over_http, methods=["POST"])
        return router

    async def _over_http(self, request: Request) -> Response:
        body = await raw_body(request)
        try:
            signed = SignatureVerifier(str(self._settings.signing_secret)).is_valid_request(
                body, dict(request.headers)
            )
        except (ValueError, TypeError, OverflowError):
            signed = False
        if not signed:
            raise not_signed()
        try:
            self._handle(json.loads(parse_qs(body.decode())["payload"][0]))
        except (LookupError, ValueError):
            log.warning("click.unreadable", channel="slack")
        return Response()

    @asynccontextmanager
    async def socket_mode(self) -> AsyncIterator[None]:
        if self._settings.app_token is None:
            yield
            return
        loop = asyncio.get_running_loop()
        client = SocketModeClient(self._settings.app_token, web_client=self._slack.web)

        def on_request(client: BaseSocketModeClient, request: SocketModeRequest) -> None:
            client.send_socket_mode_response(SocketModeResponse(request.envelope_id))
            loop.call_soon_threadsafe(self._handle, request.payload)

        client.socket_mode_request_listeners.append(on_request)
        connecting = asyncio.create_task(self._connect(client))
        try:
            yield
        finally:
            connecting.cancel()
            await asyncio.to_thread(client.close)

    async def _connect(self, client: SocketModeClient) -> None:
        """Retry the first connection in the background. After that, the SDK reconnects by itself."""
        while not client.is_connected():
            try:
                await asyncio.to_thread(client.connect_to_new_endpoint)
            except Exception as error:
                log.error("slack.not_connected", cause=f"{type(error).__name__}: {error}")
            await asyncio.sleep(5)

    def _handle(self, payload: Json) -> None:
        try:
            (action,) = payload["actions"]
            if action["action_id"] == "open":  # Slack also reports clicks on the link to the inbox.
                return
            vote = json.loads(action["value"])
            typed = (
                payload.get("state", {}).get("values", {}).get("comment", {}).get("comment", {}).get("value")
            )
            click = Click(
                payload["user"]["id"],
                vote["id"],
                vote["digest"],
                action["action_id"],
                typed or "",
                action.get("action_ts"),
            )
            self._clicks.in_background(self._decide(click, payload["channel"]["id"]))
        except (LookupError, TypeError, ValueError):
            log.warning("click.unreadable", channel="slack")

    async def _decide(self, click: Click, channel: str) -> None:
        if warning := await self._clicks.decide(click):
            try:
                await self._slack.send_ephemeral(channel, click.account, warning)
            except Undelivered as failure:
                log.warning("delivery.failed", channel="slack", cause=str(failure))
