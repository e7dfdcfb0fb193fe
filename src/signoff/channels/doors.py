"""Start the receivers of clicks on Slack's and Feishu's cards."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from fastapi import FastAPI

from signoff.channels.clicks import Clicks
from signoff.channels.feishu import door as feishu
from signoff.model.envelope import SigningKey
from signoff.service.core import Service
from signoff.service.door import Door


@asynccontextmanager
async def chat_doors(app: FastAPI, service: Service, key: SigningKey) -> AsyncIterator[None]:
    settings = service.live.settings
    async with AsyncExitStack() as stack:
        if settings.feishu:
            clicks = await stack.enter_async_context(Clicks(Door(service, key, "feishu")).open())
            app.include_router(feishu.router(settings.feishu, clicks), include_in_schema=False)
        if settings.slack:
            from signoff.channels.slack.door import SlackDoor  # slack_sdk is optional.

            clicks = await stack.enter_async_context(Clicks(Door(service, key, "slack")).open())
            door = SlackDoor(settings.slack, clicks)
            app.include_router(door.router(), include_in_schema=False)
            await stack.enter_async_context(door.socket_mode())
        yield
