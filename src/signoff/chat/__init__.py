"""The chat doors: clicks on Slack's and Feishu's cards."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from fastapi import FastAPI

from signoff.chat import feishu
from signoff.chat.clicks import Clicks
from signoff.desk import Desk
from signoff.desk.door import Door
from signoff.model.envelope import SigningKey


@asynccontextmanager
async def chat_doors(app: FastAPI, desk: Desk, key: SigningKey) -> AsyncIterator[None]:
    settings = desk.live.settings
    async with AsyncExitStack() as stack:
        if settings.feishu:
            clicks = await stack.enter_async_context(Clicks(Door(desk, key, "feishu")).open())
            app.include_router(feishu.router(settings.feishu, clicks), include_in_schema=False)
        if settings.slack:
            from signoff.chat.slack import SlackDoor  # its library is an extra

            clicks = await stack.enter_async_context(Clicks(Door(desk, key, "slack")).open())
            door = SlackDoor(settings.slack, clicks)
            app.include_router(door.router(), include_in_schema=False)
            await stack.enter_async_context(door.socket_mode())
        yield
