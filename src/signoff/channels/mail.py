"""E-mail over SMTP. A mail only links to the card: opening or previewing it decides nothing."""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from email.message import EmailMessage
from email.utils import format_datetime
from ipaddress import ip_address
from urllib.parse import urlsplit

import aiosmtplib

from signoff.actions.http import describe
from signoff.actions.rest.provider import NoReply, Provider
from signoff.actions.rest.settings import ApiSettings, AuthSettings
from signoff.config.live import LiveConfig
from signoff.config.settings import MailSettings
from signoff.model.directory import Directory, Person
from signoff.model.text import visible
from signoff.model.values import fingerprint
from signoff.service.channel import Notification, Undelivered, account_of, summary

_TIMEOUT_SECONDS = 20
_HEADLINES = {
    "sample": "Sample",
    "asked": "Approval needed",
    "stage_opened": "Approval needed",
    "reassigned": "Passed to you",
    "reminded": "Reminder",
    "escalated": "Escalated to you",
}


def _subject_and_lines(notification: Notification) -> tuple[str, list[str]]:
    event, proposal = notification.event, notification.proposal
    if event.type == "summary":
        return f"Summary: {event.data['waiting']} waiting", [summary(notification)]
    if event.type == "commented":
        headline = "A question for you" if event.data["needs_reply"] else "A comment"
        headline = "The requester has replied" if event.actor == proposal.requester else headline
    elif event.type == "unattended":
        headline = "Everyone who could decide is away"
    elif event.type in ("alerted", "notified"):
        headline = (
            "Critical, allowed without approval despite doubt"
            if proposal.over_budget
            else "For your information"
        )
    elif event.type == "asked" and proposal.choices is not None:
        headline = "Answer needed"
    else:
        headline = _HEADLINES.get(event.type) or f"Now {event.data['status']}"
    what, by = (proposal.action, "proposed by") if proposal.kind == "action" else (proposal.kind, "from")
    lines = [f"{headline}: {what}, {by} {proposal.requester}."]
    if event.type == "commented" and event.actor == proposal.requester:
        lines.append("Its reply is on the card. It is the requester's claim, and is not verified.")
    if event.type == "alerted":
        lines.append("Policy allows it, so it runs without approval.")
    if event.type in _HEADLINES:
        wanted = "approved" if proposal.choices is None else "answered"
        lines.append(f"It expires at {proposal.expires_at:%Y-%m-%d %H:%M} UTC unless it is {wanted}.")
    return f"{headline}: {what} {proposal.id}", lines


@dataclass(frozen=True)
class Mail:
    settings: MailSettings
    public_url: str
    directory: Callable[[], Directory]
    oauth: Provider | None

    def reaches(self, person: Person) -> bool:
        return person.email is not None

    async def send(self, to: str, notification: Notification) -> None:
        account = account_of(self.directory(), to, "mail", "e-mail address")
        try:
            await self._submit(self._message(account, notification))
        except aiosmtplib.SMTPRecipientsRefused as error:
            code = error.recipients[0].code
            raise Undelivered(f"the server refused the address ({code})", permanent=code >= 500) from None
        except aiosmtplib.SMTPResponseException as error:
            if self.oauth and isinstance(error, aiosmtplib.SMTPAuthenticationError):
                self.oauth.forget_the_token()
            refused = isinstance(error, aiosmtplib.SMTPDataError) and error.code >= 500
            raise Undelivered(f"the server answered {error.code}", permanent=refused) from None
        except (aiosmtplib.SMTPException, OSError, NoReply) as error:
            advice = "; check `mail.security` and `mail.port`" * ("STARTTLS" in str(error))
            raise Undelivered(describe(error) + advice) from None

    def _message(self, address: str, notification: Notification) -> EmailMessage:
        """The mail has no text from the requester, because a mail reader would turn it into links."""
        event, proposal = notification.event, notification.proposal
        subject, lines = _subject_and_lines(notification)
        link = f"{self.public_url}/" + ("" if event.type == "summary" else f"proposals/{proposal.id}")
        message = EmailMessage()
        message["From"], message["To"] = self.settings.sender, address
        message["Subject"] = visible(subject)
        message["Date"] = format_datetime(event.at)
        # The id is the same on every try, so that a mail reader shows duplicates once.
        message["Message-ID"] = f"<{fingerprint([proposal.id, event.id, address])[-32:]}@signoff.invalid>"
        message["Auto-Submitted"] = "auto-generated"
        message.set_content("\n".join([*lines, "", link, ""]))
        return message

    async def _submit(self, message: EmailMessage) -> None:
        settings = self.settings
        server = aiosmtplib.SMTP(
            hostname=settings.host,
            port=settings.port or (465 if settings.security == "tls" else 587),
            username=settings.username or None,
            password=None if self.oauth else settings.password or "",
            oauth_token_generator=self.oauth.access_token if self.oauth else None,
            local_hostname=settings.helo or _as_a_greeting(urlsplit(self.public_url).hostname or ""),
            use_tls=settings.security == "tls",
            start_tls=settings.security == "starttls",
            timeout=_TIMEOUT_SECONDS,
        )
        with closing(server):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await server.connect()
                await server.send_message(message)
            with suppress(aiosmtplib.SMTPException, OSError):  # the server has taken the mail
                await server.quit(timeout=2)


def _as_a_greeting(host: str) -> str:
    """SMTP takes a name as it is, and an address in brackets."""
    try:
        return f"[{host}]" if ip_address(host).version == 4 else f"[IPv6:{host}]"
    except ValueError:
        return host.encode("idna").decode()


def from_config(live: LiveConfig) -> Mail | None:
    if (settings := live.settings.mail) is None:
        return None
    api = settings.oauth and ApiSettings(auth=AuthSettings(oauth=settings.oauth))
    oauth = Provider(api, live.connections, live.config.path_of("."), ()) if api else None
    return Mail(settings, live.settings.public_url or "", lambda: live.directory, oauth)
