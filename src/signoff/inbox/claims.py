"""Find the person whom an identity provider's claims are about."""

from collections.abc import Mapping
from typing import Any

from signoff.config.settings import OidcSettings
from signoff.model.directory import Directory, Person, SyncedPerson

Claims = Mapping[str, Any]


def trusted_email(claims: Claims, settings: OidcSettings) -> str | None:
    """Some providers send the flag as text. Entra's is `xms_edov`, for a domain that its tenant owns."""
    flags = [str(claims[name]).lower() for name in ("email_verified", "xms_edov") if name in claims]
    is_trusted = all(flag in ("true", "1") for flag in flags) and (flags or settings.trust_email)
    return str(claims["email"]).casefold() if is_trusted and claims.get("email") else None


def person_with(claims: Claims, directory: Directory, settings: OidcSettings) -> str | None:
    """By subject, or else by a trusted address. Two matches count as none."""
    subject, email = claims.get(settings.subject_claim), trusted_email(claims, settings)

    def subject_of(person: Person) -> str | None:
        return person.external_id if isinstance(person, SyncedPerson) else person.oidc_subject

    people = directory.people.items()
    found = [name for name, person in people if subject and subject_of(person) == subject] or [
        name
        for name, person in people
        if not person.oidc_subject and email == (person.email or "").casefold()
    ]
    return found[0] if len(found) == 1 else None


def what_to_configure(claims: Claims, settings: OidcSettings) -> str:
    name, email = settings.subject_claim, claims.get("email")
    if subject := claims.get(name):
        by_subject = (
            f"An administrator can set your `oidc_subject`, or your `externalId` in SCIM, to {subject}."
        )
    else:
        by_subject = (
            f"Your provider sent no `{name}` claim; an administrator should check `oidc.subject_claim`."
        )
    if not email:
        by_email = "Your provider sent no e-mail address."
    elif trusted_email(claims, settings):
        by_email = f"The address {email} does not belong to exactly one person without an `oidc_subject`."
    else:
        by_email = (
            f"Your provider does not say that {email} is verified. If it sends no such flag, and nobody can"
            " choose their own address there, an administrator can set `oidc.trust_email`."
        )
    return f"Your account is not in the directory. {by_subject} {by_email}"
