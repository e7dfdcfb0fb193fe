"""AES-GCM for the payloads in Temporal's history."""

import base64
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, DefaultFailureConverterWithEncodedAttributes, PayloadCodec

log = logging.getLogger("signoff")
_ENCODING = b"binary/signoff-aes-gcm"
_NONCE_BYTES = 12


def encrypting(keys: Mapping[str, str], *, use: str | None) -> DataConverter:
    """A `data_converter` for Temporal's client. It reads with any of `keys`, and writes with `use`."""
    converter = replace(DataConverter.default, payload_codec=_Codec(keys, use))
    if not use:
        return converter
    return replace(converter, failure_converter_class=DefaultFailureConverterWithEncodedAttributes)


class _Codec(PayloadCodec):
    def __init__(self, keys: Mapping[str, str], use: str | None) -> None:
        self._keys = {name.encode(): AESGCM(base64.b64decode(key)) for name, key in keys.items()}
        self._use = None if use is None else use.encode()
        if self._use is not None and self._use not in self._keys:
            raise ValueError(f"{use!r} is not among the keys")

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._encrypt(payload, self._use) for payload in payloads] if self._use else list(payloads)

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return list(map(self._decrypt, payloads))

    def _encrypt(self, payload: Payload, key_id: bytes) -> Payload:
        nonce = os.urandom(_NONCE_BYTES)
        data = nonce + self._keys[key_id].encrypt(nonce, payload.SerializeToString(), key_id)
        return Payload(metadata={"encoding": _ENCODING, "encryption-key-id": key_id}, data=data)

    def _decrypt(self, payload: Payload) -> Payload:
        if payload.metadata.get("encoding") != _ENCODING:
            return payload  # It predates encryption. Accepting it is safe because envelopes are signed.
        key_id = payload.metadata.get("encryption-key-id", b"")
        if key_id not in self._keys:
            # Raising makes the workflow wait for a worker that has the key, so no message is lost.
            raise KeyError(f"no encryption key has the id {key_id[:128]!r}")
        try:
            plain = self._keys[key_id].decrypt(
                payload.data[:_NONCE_BYTES], payload.data[_NONCE_BYTES:], key_id
            )
        except (InvalidTag, ValueError):
            log.warning("A payload can't be decrypted with the key %r, and is passed on as it is", key_id)
            return payload  # The workflow ignores it, like any other message that it can't read.
        return Payload.FromString(plain)
