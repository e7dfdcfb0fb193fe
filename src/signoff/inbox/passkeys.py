"""The page of passkeys, and the two halves of each exchange with a person's device."""

import hashlib
import json
import secrets

from fastapi import Response
from fastapi.responses import JSONResponse
from starlette.datastructures import FormData

from signoff.inbox.web import Form, Me, Visit, pages, redirect, text
from signoff.model import passkeys as model
from signoff.model.directory import OPERATOR, Passkey, SyncedPerson
from signoff.model.errors import SignoffError
from signoff.model.passkeys import Assertion, Countersignature, PasskeyProof, decoded, encoded
from signoff.model.values import JsonObject, canonical
from signoff.service import passkeys, queries
from signoff.service.passkeys import Enrolled

router = pages()

_ALGORITHMS = (-8, -7, -257)  # EdDSA, ES256 and RS256


@router.api_route("/passkeys", methods=["GET", "HEAD"])
async def show_passkeys(me: Me) -> Response:
    directory, listed = me.door.directory, me.door.directory.people[me.name].passkeys
    found = await passkeys.enrolled(me.door, None if me.is_operator else me.name)

    def counts(each: Enrolled) -> bool:
        return any(
            model.counts(each.passkey, each.owner, it, directory) for it in (None, each.countersignature)
        )

    others = [each for each in found if each.owner != me.name and each.owner in directory.people]
    return me.page(
        "passkeys.html",
        listed=listed,
        is_from_scim=isinstance(directory.people[me.name], SyncedPerson),
        can_be_countersigned=_can_be_countersigned(me),
        own=[(each, counts(each)) for each in found if each.owner == me.name and each.passkey not in listed],
        waiting=[each for each in others if not counts(each)],
        countersigned=[each for each in others if each.countersignature and counts(each)],
    )


def _can_be_countersigned(me: Visit) -> bool:
    directory = me.door.directory
    return any(directory.people[name].passkeys for name in directory.holders([OPERATOR]) - {me.name})


@router.post("/passkeys/options")
async def options(me: Me, form: Form) -> Response:
    """What the browser hands to the device, for the form that is about to be sent."""
    site, at = passkeys.site_of(me.door.live), me.door.now().isoformat()
    if "enrol" in form:
        return JSONResponse({"create": await _to_create(me), "host": site.host})
    if "countersign" in form:
        wanted = await _named(me, text(form, "countersign"))
        statement = model.ownership(me.door.live.settings.deployment, wanted.owner, wanted.passkey)
        usable = list(me.door.directory.people[me.name].passkeys)
    else:
        state = await queries.proposal(me.door, me.name, text(form, "proposal"))
        about = (state.id, text(form, "digest"), me.name, text(form, "grant_for") or None)
        statement = model.approval(me.door.live.settings.deployment, *about, state.retracted.count(me.name))
        usable = list(await passkeys.usable(me.door, me.name))
    if not usable:
        return JSONResponse(
            {"problem": "You have no passkey that this rule accepts yet. See the Passkeys page."}
        )
    wanted_of_it = {
        "challenge": encoded(model.challenge(statement, at)),
        "rpId": site.host,
        "userVerification": "required",
        "allowCredentials": [{"type": "public-key", "id": each.id} for each in usable],
    }
    return JSONResponse({"get": wanted_of_it, "at": at, "host": site.host})


async def _to_create(me: Visit) -> JsonObject:
    live, known = me.door.live, [each.passkey for each in await passkeys.enrolled(me.door, me.name)]
    me.request.session["enrolling"] = challenge = encoded(secrets.token_bytes(32))
    user = encoded(hashlib.sha256(canonical([live.settings.deployment, me.name])).digest())
    return {
        "challenge": challenge,
        "rp": {"id": passkeys.site_of(live).host, "name": "Signoff"},
        "user": {"id": user, "name": me.name, "displayName": me.name},
        "pubKeyCredParams": [{"type": "public-key", "alg": each} for each in _ALGORITHMS],
        "authenticatorSelection": {"userVerification": "required", "residentKey": "discouraged"},
        "excludeCredentials": [
            {"type": "public-key", "id": each.id}
            for each in (*known, *live.directory.people[me.name].passkeys)
        ],
    }


@router.post("/passkeys")
async def change_passkeys(me: Me, form: Form) -> Response:
    if "enrol" in form:
        await passkeys.enrol(me.door, me.name, made := _created(me, text(form, "passkey")))
        if _can_be_countersigned(me):
            next_step = "Tell it to an operator, who will countersign it."
        else:
            next_step = "No operator can countersign it yet, so list it in the config as shown below."
        me.flash(f"Your new passkey's code is {made.fingerprint}. {next_step}")
    elif "countersign" in form:
        wanted = await _named(me, text(form, "countersign"))
        assertion, _ = await _asserted(me, form)
        await passkeys.countersign(me.door, me.name, wanted, assertion)
        me.flash(f"That passkey now counts as {wanted.owner}'s.")
    else:
        await passkeys.remove(me.door, me.name, await _named(me, text(form, "remove")))
        me.flash("That passkey is removed. Its approvals that have not run yet are void.")
    return redirect("/passkeys")


async def proof_of(me: Visit, form: FormData, proposal_id: str) -> JsonObject:
    """For the body of an approval."""
    assertion, vouched = await _asserted(me, form)
    retractions = (await queries.proposal(me.door, me.name, proposal_id)).retracted.count(me.name)
    grant_for = text(form, "grant_for") or None
    return PasskeyProof(
        assertion=assertion, countersignature=vouched, grant_for=grant_for, retractions=retractions
    ).model_dump()


async def _asserted(me: Visit, form: FormData) -> tuple[Assertion, Countersignature | None]:
    usable = await passkeys.usable(me.door, me.name)
    try:
        given = json.loads(text(form, "passkey"))
        passkey, response = {each.id: each for each in usable}[given["id"]], given["response"]
        assertion = Assertion(
            passkey=passkey,
            at=given["at"],
            client_data=response["clientDataJSON"],
            authenticator_data=response["authenticatorData"],
            signature=response["signature"],
        )
    except (ValueError, LookupError, TypeError):
        raise model.refusal(
            "None of your passkeys has signed this. You need JavaScript and a passkey that is accepted."
        ) from None
    passkeys.check_is_fresh(assertion, me.door.now())
    return assertion, usable[passkey]


def _created(me: Visit, answer: str) -> Passkey:
    from webauthn import verify_registration_response  # slow to load
    from webauthn.helpers.exceptions import WebAuthnException

    site = passkeys.site_of(me.door.live)
    try:
        seen = json.loads(decoded(json.loads(answer)["response"]["clientDataJSON"]))["origin"]
        made = verify_registration_response(
            credential=answer,
            expected_challenge=decoded(me.request.session.pop("enrolling")),
            expected_rp_id=site.host,
            expected_origin=site.origin_for(seen),
            require_user_verification=True,
        )
        return Passkey(id=encoded(made.credential_id), public_key=encoded(made.credential_public_key))
    except (WebAuthnException, ValueError, LookupError, TypeError) as error:
        raise model.refusal(f"No passkey was added; try again. ({str(error)[:200]})") from None


async def _named(me: Visit, which: str) -> Enrolled:
    """A form names a passkey by its code and its owner, so it can't act on another than the page showed."""
    code, _, owner = which.partition(" ")
    for each in await passkeys.enrolled(me.door, owner) if owner == me.name or me.is_operator else ():
        if (each.passkey.fingerprint, each.owner) == (code, owner):
            return each
    raise SignoffError("not_found", "There is no such passkey; it may have been removed.")
