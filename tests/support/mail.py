"""A real SMTP server on loopback, from aiosmtpd."""

import base64
from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from signoff.serving import free_port


class Mailbox:
    """It keeps the mails, and what each sender greeted and logged in with."""

    def __init__(self):
        self.port, self.mails, self.greetings, self.logins = free_port(), [], [], []
        self.refusals, self.goodbye = [], "221 Bye"  # its next answers to a mail, and its answer to QUIT

    @property
    def settings(self):
        return {"host": "127.0.0.1", "port": self.port, "sender": "signoff@example.com", "security": "none"}

    def about(self, proposal):
        """The headline and the person of each."""
        found = [mail for mail in self.mails if proposal.id in mail["Subject"]]
        return sorted((mail["Subject"].split(":")[0], mail["To"].split("@")[0]) for mail in found)

    def log_in(self, server, session, envelope, mechanism, given):
        self.logins.append((given.login.decode(), given.password.decode()))
        return AuthResult(success=True)

    async def auth_XOAUTH2(self, server, words):
        self.logins.append(base64.b64decode(words[1]).decode())
        return AuthResult(success=True)

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            return self.refusals.pop(0)
        self.greetings.append(session.host_name)
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    async def handle_QUIT(self, server, session, envelope):
        return self.goodbye


@contextmanager
def mail_server():
    box = Mailbox()
    server = Controller(
        box,
        "127.0.0.1",
        box.port,
        ready_timeout=60,
        authenticator=box.log_in,
        auth_require_tls=False,
    )
    server.start()
    try:
        yield box
    finally:
        server.stop()
