"""Clicks from Feishu and Lark: encrypted, signed callbacks, answered within 3 s."""

import asyncio
import base64
import hashlib
import hmac
import json
import time
from collections.abc import Mapping

import structlog
from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from fastapi import APIRouter, Request

from signoff.channels.clicks import Click, Clicks, not_signed
from signoff.config.settings import FeishuSettings
from signoff.http_bodies import raw_body
from signoff.model.values import JsonObject

log = structlog.get_logger()

_ANSWER_SECONDS = 1.5
_FRESH_SECONDS = 300


def router(settings: FeishuSettings, clicks: Clicks) -> APIRouter:
    routes = APIRouter()

    @routes.post("/channels/feishu")
    async def callback(request: Request) -> JsonObject:
        message = _verified(settings, await raw_body(request), request.headers)
        if message.get("type") == "url_verification":
            return {"challenge": message.get("challenge")}
        if (click := _click_in(message)) is None:
            log.warning("click.unreadable", channel="feishu")
            return _toast("warning", "Not counted: that click named no proposal. Decide in the inbox.")
        deciding = clicks.in_background(clicks.decide(click))
        await asyncio.wait([deciding], timeout=_ANSWER_SECONDS)
        if not deciding.done():
            return _toast("info", "Not counted yet. If the card doesn't change soon, click again.")
        return _toast("warning", warning) if (warning := deciding.result()) else _toast("success", "Counted.")

    return routes


def _toast(kind: str, text: str) -> JsonObject:
    return {"toast": {"type": kind, "content": text}}


def _verified(settings: FeishuSettings, body: bytes, headers: Mapping[str, str]) -> JsonObject:
    """Every failure raises the same error, so that the route is not a padding oracle."""
    try:
        message = _decrypt(settings.encrypt_key, json.loads(body)["encrypt"])
        is_handshake = message.get("type") == "url_verification"  # Feishu doesn't sign the handshake.
        token = message["token"] if is_handshake else message["header"]["token"]
        if hmac.compare_digest(token.encode(), settings.verification_token.encode()) and (
            is_handshake or _is_signed(settings.encrypt_key, body, headers)
        ):
            return message
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        pass
    raise not_signed()


def _decrypt(key: str, encrypted: str) -> JsonObject:
    data = base64.b64decode(encrypted)
    cipher = Cipher(algorithms.AES(hashlib.sha256(key.encode()).digest()), modes.CBC(data[:16])).decryptor()
    unpad = padding.PKCS7(128).unpadder()
    return dict(json.loads(unpad.update(cipher.update(data[16:]) + cipher.finalize()) + unpad.finalize()))


def _is_signed(key: str, body: bytes, headers: Mapping[str, str]) -> bool:
    stamp, nonce = headers["x-lark-request-timestamp"], headers["x-lark-request-nonce"]
    expected = hashlib.sha256((stamp + nonce + key).encode() + body).hexdigest()
    # Only a timestamp in seconds is checked for age. A replayed click counts only once anyway.
    is_old = stamp.isdecimal() and len(stamp) <= 10 and abs(time.time() - int(stamp)) > _FRESH_SECONDS
    return hmac.compare_digest(expected.encode(), headers["x-lark-signature"].encode()) and not is_old


def _click_in(message: JsonObject) -> Click | None:
    try:
        action = message["event"]["action"]
        vote, comment = action["value"], (action.get("form_value") or {}).get("comment") or ""
        return Click(
            message["event"]["operator"]["open_id"],
            vote["id"],
            vote["digest"],
            vote["decision"],
            comment,
            message["header"].get("event_id"),
        )
    except (LookupError, TypeError):
        return None
