"""The signed users and groups from SCIM. Each process keeps them in memory, and reads only what is new."""

import hashlib
import threading
from collections.abc import Mapping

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


class ScimRecords:
    """It never goes back, so an old row that is put back does nothing to a process that is running."""

    def __init__(self, deployment: str) -> None:
        self._deployment, self._lock = deployment, threading.Lock()
        self._read_with: tuple[int, tuple[Key, ...]] = (0, ())
        self.by_id: Mapping[str, ScimRecord] = {}
        self.has_ignored_some = False

    def catch_up(self, reader: Reader, api_keys: tuple[Key, ...]) -> None:
        [(latest,)] = reader.rows(LATEST)
        if latest <= self._read_with[0] and api_keys == self._read_with[1]:
            return
        with self._lock:
            known, keys = self._read_with
            found, known, ignored = (
                (dict(self.by_id), known, self.has_ignored_some) if keys == api_keys else ({}, 0, False)
            )
            for row in reader.connection.execute(sa.select(t.scim_records).where(_R.version > known)).all():
                known = max(known, row.version)
                if not seals.holds(row.seal, self._statement(row.record), api_keys):
                    log.error("scim.record_ignored", id=row.id, cause="no key in `api_keys` has signed it")
                    ignored = True
                elif (record := ScimRecord.model_validate_json(row.record)).version > getattr(
                    found.get(record.id), "version", 0
                ):
                    found[record.id] = record
            self.by_id, self.has_ignored_some, self._read_with = found, ignored, (known, api_keys)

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
