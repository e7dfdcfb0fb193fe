"""Send events as CloudEvents webhooks, signed by the Standard Webhooks scheme."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

import httpx

from signoff.actions.http import Connections, describe, webhook_headers
from signoff.config.live import LiveConfig
from signoff.config.settings import WebhookSettings
from signoff.model.directory import Person
from signoff.model.values import canonical
from signoff.service.channel import Notification, Throttled, Undelivered
from signoff.service.presenting import cloud_event

_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class Webhooks:
    endpoints: Mapping[str, WebhookSettings]
    deployment: str
    connections: Connections

    def reaches(self, person: Person) -> bool:
        return False  # Webhooks go to systems, not to people.

    async def send(self, to: str, notification: Notification) -> None:
        # The body depends only on the event, so that every try sends the same bytes.
        endpoint, body = self.endpoints[to], canonical(cloud_event(notification.event, self.deployment))
        headers = webhook_headers(notification.event.id, body, endpoint.secret)
        headers["Content-Type"] = "application/cloudevents+json"
        post = self.connections.for_reads.stream(
            "POST", endpoint.url, content=body, headers=headers, timeout=None
        )
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS), post as response:
                pass  # the status is all that we need
        except (httpx.HTTPError, TimeoutError) as error:
            raise Undelivered(describe(error)) from None
        if not response.is_success:
            gone = response.status_code == httpx.codes.GONE
            wait = retry_after(response.headers.get("Retry-After", ""), datetime.now(UTC))
            if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
                raise Throttled(wait)
            raise Undelivered(f"it answered {response.status_code}", permanent=gone, retry_after=wait)


def retry_after(header: str, now: datetime) -> timedelta | None:
    """Parse a Retry-After header, which holds seconds or an HTTP date."""
    try:
        return timedelta(seconds=int(header)) if header.isdecimal() else parsedate_to_datetime(header) - now
    except (ValueError, TypeError, OverflowError):
        return None


def from_config(live: LiveConfig) -> Webhooks | None:
    settings = live.settings
    return Webhooks(settings.webhooks, settings.deployment, live.connections) if settings.webhooks else None
