"""E-mail over SMTP. A mail only links to the card: opening or previewing it decides nothing."""

import asyncio
import smtplib
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from email.message import EmailMessage
from email.utils import format_datetime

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
    if event.type in ("alerted", "notified"):
        headline = "Critical, unsure and not asked" if proposal.over_budget else "For your information"
    elif event.type == "asked" and proposal.choices is not None:
        headline = "Answer needed"
    else:
        headline = _HEADLINES.get(event.type) or f"Now {event.data['status']}"
    what, by = (proposal.action, "proposed by") if proposal.kind == "action" else (proposal.kind, "from")
    lines = [f"{headline}: {what}, {by} {proposal.requester}."]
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

    def reaches(self, person: Person) -> bool:
        return person.email is not None

    async def send(self, to: str, notification: Notification) -> None:
        account = account_of(self.directory(), to, "mail", "e-mail address")
        try:
            await asyncio.to_thread(self._submit, self._message(account, notification))
        except smtplib.SMTPRecipientsRefused as error:
            code = next(iter(error.recipients.values()))[0]
            raise Undelivered(f"the server refused the address ({code})", permanent=code >= 500) from None
        except smtplib.SMTPResponseException as error:
            refused = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
            raise Undelivered(f"the server answered {error.smtp_code}", permanent=refused) from None
        except OSError as error:
            raise Undelivered(f"{type(error).__name__}: {error}") from None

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

    def _submit(self, message: EmailMessage) -> None:
        settings, context = self.settings, ssl.create_default_context()
        if settings.security == "tls":
            server: smtplib.SMTP = smtplib.SMTP_SSL(
                settings.host, settings.port, timeout=_TIMEOUT_SECONDS, context=context
            )
        else:
            server = smtplib.SMTP(settings.host, settings.port, timeout=_TIMEOUT_SECONDS)
        with server:
            if settings.security == "starttls":
                server.starttls(context=context)
            if settings.username:
                server.login(settings.username, settings.password or "")
            server.send_message(message)


def from_config(live: LiveConfig) -> Mail | None:
    settings = live.settings
    return Mail(settings.mail, settings.public_url or "", lambda: live.directory) if settings.mail else None
