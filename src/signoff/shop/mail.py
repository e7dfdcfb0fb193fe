"""`send_email`, the shop's action in Python."""

import os
import re
from typing import Annotated, Any

import httpx
from pydantic import BaseModel, Field, StringConstraints

from signoff.actions.python import action
from signoff.model.errors import NotDone, Unreachable
from signoff.model.hooks import Call, Inspection

OWN_DOMAIN = "example.com"

# Enough to show how facts reach a rule. A real deployment would ask a data-loss scanner.
_PERSONAL_DATA = {
    "card number": re.compile(r"(?<!\d)(?:\d[ -]?){12,18}\d(?!\d)"),
    "passport number": re.compile(r"(?<!\d)\d{2} ?\d{2} \d{6}(?!\d)"),
    "phone number": re.compile(r"\+\d(?:[ ()-]{0,2}\d){9,13}(?!\d)"),
}

Recipient = Annotated[
    str, StringConstraints(to_lower=True, max_length=254, pattern=r"^[\w.+-]+@[A-Za-z0-9.-]+$")
]


class Email(BaseModel):
    to: list[Recipient] = Field(min_length=1, max_length=50)
    subject: str = Field(max_length=200, pattern=r"^[^\r\n]*$")
    body: str
    attachments: list[str] = Field(default_factory=list, description="File names.")


class EmailFacts(BaseModel):
    external_domains: list[str]
    personal_data: list[str]


@action(facts=EmailFacts, idempotent=True)
def send_email(email: Email, call: Call) -> Any:
    headers = {
        "Idempotency-Key": call.idempotency_key,
        "Authorization": f"Bearer {os.environ['SIGNOFF_SHOP_SECRET']}",
    }
    try:
        reply = httpx.post(
            f"{os.environ['SIGNOFF_SHOP_URL']}/mail",
            json=email.model_dump(),
            headers=headers,
            trust_env=False,
        )
    except httpx.ConnectError as error:
        raise Unreachable("the mail server is down") from error
    if reply.is_client_error:
        raise NotDone(reply.text)
    return reply.raise_for_status().json()  # any other exception is an unclear attempt


@send_email.inspect
async def describe(email: Email) -> Inspection:
    text = "\n".join([email.subject, email.body, *email.attachments])
    return Inspection(
        facts={
            "external_domains": sorted({address.split("@")[1] for address in email.to} - {OWN_DOMAIN}),
            "personal_data": [kind for kind, pattern in _PERSONAL_DATA.items() if pattern.search(text)],
        },
        summary=f"Mail to {', '.join(email.to)}",
        system="shop mail",
        reversible=False,
    )
