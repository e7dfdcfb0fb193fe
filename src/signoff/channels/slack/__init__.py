"""Slack: `cards` sends and updates them, and `door` takes the clicks."""

from signoff.config.live import LiveConfig
from signoff.service.channel import Channel


def from_config(live: LiveConfig) -> Channel | None:
    if live.settings.slack is None:
        return None
    from signoff.channels.slack.cards import Slack  # slack_sdk is optional.

    return Slack(live.settings.slack, live.settings.public_url or "", lambda: live.directory)
