"""The channels that a config sets up."""

from signoff.channels import Channel
from signoff.channels.feishu import Feishu
from signoff.channels.mail import Mail
from signoff.channels.webhook import Webhooks
from signoff.config.live import Live


def channels_in(live: Live) -> dict[str, Channel]:
    settings, found = live.settings, dict[str, Channel]()
    reach = (settings.public_url or "", lambda: live.directory)
    if settings.webhooks:
        found["webhook"] = Webhooks(settings.webhooks, settings.deployment, live.connections)
    if settings.mail:
        found["mail"] = Mail(settings.mail, *reach)
    if settings.feishu:
        found["feishu"] = Feishu(settings.feishu, *reach, live.connections)
    if settings.slack:
        from signoff.channels.slack import Slack  # its library is an extra

        found["slack"] = Slack(settings.slack, *reach)
    return found
