"""E-mail over SMTP. A mail only links to the card: opening or previewing it decides nothing."""

import asyncio
import smtplib
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from email.message import EmailMessage
from email.utils import format_datetime

from signoff.channels import Notice, Undelivered
from signoff.config.settings import MailSettings
from signoff.model.directory import Directory
from signoff.model.text import visible
from signoff.model.values import fingerprint

_TIMEOUT_SECONDS = 20
_ASKS = {
    "sample": "Sample",
    "asked": "Approval needed",
    "reminded": "Reminder",
    "escalated": "Escalated to you",
}


@dataclass(frozen=True)
class Mail:
    settings: MailSettings
    public_url: str
    directory: Callable[[], Directory]

    async def send(self, to: str, notice: Notice) -> None:
        person = self.directory().people.get(to)
        if person is None or person.email is None:
            raise Undelivered(f"{to} has no e-mail address in the directory", permanent=True)
        try:
            await asyncio.to_thread(self._submit, self._message(person.email, notice))
        except smtplib.SMTPRecipientsRefused as error:
            code = next(iter(error.recipients.values()))[0]
            raise Undelivered(f"the server refused the address ({code})", permanent=code >= 500) from None
        except smtplib.SMTPResponseException as error:
            refused = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
            raise Undelivered(f"the server answered {error.smtp_code}", permanent=refused) from None
        except OSError as error:
            raise Undelivered(f"{type(error).__name__}: {error}") from None

    def _message(self, address: str, notice: Notice) -> EmailMessage:
        """Nothing that the requester wrote is in it: a mail reader would turn their words into links."""
        event, proposal = notice.event, notice.proposal
        headline = _ASKS.get(event.type) or f"Now {event.data['status']}"
        if (event.type, proposal.kind) == ("asked", "question") or proposal.kind == "notice":
            headline = "Answer needed" if proposal.kind == "question" else "For your information"
        what, by = (proposal.action, "proposed by") if proposal.kind == "action" else (proposal.kind, "from")
        lines = [f"{headline}: {what}, {by} {proposal.requester}."]
        if event.type in _ASKS:
            wanted = "answered" if proposal.kind == "question" else "approved"
            lines.append(f"It expires at {proposal.expires_at:%Y-%m-%d %H:%M} UTC unless it is {wanted}.")
        message = EmailMessage()
        message["From"], message["To"] = self.settings.sender, address
        message["Subject"] = visible(f"{headline}: {what} {proposal.id}")
        message["Date"] = format_datetime(event.at)
        # The same on every try, so that a reader shows a repeat once.
        message["Message-ID"] = f"<{fingerprint([proposal.id, event.id, address])[-32:]}@signoff.invalid>"
        message["Auto-Submitted"] = "auto-generated"
        message.set_content("\n".join([*lines, "", f"{self.public_url}/proposals/{proposal.id}", ""]))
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
