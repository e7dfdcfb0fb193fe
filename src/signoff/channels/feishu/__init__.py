"""Feishu and Lark: `cards` sends and updates them, and `door` takes the clicks."""

from signoff.channels.feishu.cards import Feishu
from signoff.config.live import LiveConfig


def from_config(live: LiveConfig) -> Feishu | None:
    settings, url = live.settings.feishu, live.settings.public_url or ""
    return Feishu(settings, url, lambda: live.directory, live.connections) if settings else None
