"""The signed users and groups from SCIM. Each process keeps them in memory, and reads only what is new."""

import hashlib
import json
import threading
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
import structlog

from signoff.ledger import seals
from signoff.ledger import tables as t
from signoff.ledger.locks import EVERYTHING
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model.directory import Key
from signoff.model.envelope import SigningKey
from signoff.model.scim import ScimRecord
from signoff.model.values import JsonObject

log = structlog.get_logger()

_R = t.scim_records.c
LATEST = sa.select(sa.func.coalesce(sa.func.max(_R.version), 0))


def has_named(reader: Reader, name: str) -> bool:
    """Whether any row has given that name to a user, signed or not."""
    field = '"name":' + json.dumps(name, ensure_ascii=False)
    found = sa.select(_R.id).where(_R.record.contains(field, autoescape=True)).limit(1)
    return reader.connection.execute(found).first() is not None


class ScimRecords:
    """It never goes back, so an old row that is put back does nothing to a process that is running."""

    def __init__(self, deployment: str) -> None:
        self._deployment, self._lock = deployment, threading.Lock()
        self._read_with: tuple[int, tuple[Key, ...]] = (0, ())
        self.by_id: Mapping[str, ScimRecord] = {}
        self._ignored: set[tuple[str, str]] = set()

    def catch_up(self, reader: Reader, api_keys: tuple[Key, ...]) -> None:
        [(latest,)] = reader.rows(LATEST)
        if latest <= self._read_with[0] and api_keys == self._read_with[1]:
            return
        with self._lock:
            known, keys = self._read_with
            if keys != api_keys:
                known, self._ignored = 0, set()
            rows = reader.connection.execute(sa.select(t.scim_records).where(_R.version > known)).all()
            signed = [
                ScimRecord.model_validate_json(row.record) for row in rows if self._holds(row, api_keys)
            ]
            # Only a signed version counts, or one row with a huge number would hide all later changes.
            new = sorted((it for it in signed if it.version > known), key=lambda it: it.version)
            if new or keys != api_keys:
                self.by_id = {**(self.by_id if known else {}), **{it.id: it for it in new}}
            self._read_with = (new[-1].version if new else known, api_keys)

    def _holds(self, row: sa.Row[Any], api_keys: tuple[Key, ...]) -> bool:
        if (row.record, row.seal) in self._ignored:
            return False
        if not (holds := seals.holds(row.seal, self._statement(row.record), api_keys)):
            log.error("scim.record_ignored", id=row.id, cause="no key in `api_keys` has signed it")
            self._ignored.add((row.record, row.seal))
        return holds

    @property
    def has_ignored_some(self) -> bool:
        return bool(self._ignored)

    @property
    def next_version(self) -> int:
        return self._read_with[0] + 1

    def keep(self, writer: Writer, key: SigningKey, record: ScimRecord) -> None:
        writer.lock(EVERYTHING)
        text = record.model_dump_json()
        seal = seals.make(key, self._statement(text))
        writer.upsert(
            t.scim_records, {"id": record.id, "version": record.version, "record": text, "seal": seal}
        )

    def _statement(self, record: str) -> JsonObject:
        digest = hashlib.sha256(record.encode()).hexdigest()
        return {"format": "signoff.scim/1", "deployment": self._deployment, "record": digest}
