"""The passkeys that people have enrolled. A row confers nothing: the config or a countersignature does."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.chain import GATE
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model.directory import Passkey
from signoff.model.passkeys import Countersignature
from signoff.model.state import AuditEvent, Sender

_K = t.passkeys.c


@dataclass(frozen=True)
class Enrolled:
    owner: str
    passkey: Passkey
    created_at: datetime
    countersignature: Countersignature | None = None

    def event(self, kind: str, by: Sender) -> AuditEvent:
        return AuditEvent(kind, by, {"name": self.owner, "passkey": self.passkey.fingerprint})


def listed(reader: Reader, owner: str | None = None) -> list[Enrolled]:
    query = sa.select(t.passkeys).order_by(_K.created_at)
    return [
        Enrolled(
            row.owner,
            Passkey(id=row.id, public_key=row.public_key),
            row.created_at,
            Countersignature.model_validate_json(row.countersignature) if row.countersignature else None,
        )
        for row in reader.connection.execute(query.where(_K.owner == owner) if owner else query)
    ]


def keep(writer: Writer, enrolled: Enrolled, by: Sender) -> None:
    vouched = enrolled.countersignature
    row = {"owner": enrolled.owner, **enrolled.passkey.model_dump(), "created_at": enrolled.created_at}
    writer.upsert(t.passkeys, row | {"countersignature": vouched and vouched.model_dump_json()})
    writer.note_on_the_gate(enrolled.event("passkey_countersigned" if vouched else "passkey_enrolled", by))


def remove(writer: Writer, enrolled: Enrolled, by: Sender) -> None:
    writer.lock(GATE)
    own = t.passkeys.delete().where(_K.owner == enrolled.owner, _K.id == enrolled.passkey.id)
    if writer.connection.execute(own).rowcount:
        writer.note_on_the_gate(enrolled.event("passkey_removed", by))
