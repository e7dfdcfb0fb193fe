"""A checkpoint is a signed hash of all events so far. Kept elsewhere, it shows if any are later removed."""

import hashlib
from collections.abc import Collection, Mapping
from datetime import datetime

from pydantic import ValidationError

from signoff.audit import documents
from signoff.audit.documents import Unproven
from signoff.ledger import scans
from signoff.ledger.reader import Reader
from signoff.model.envelope import SigningKey
from signoff.model.values import Frozen

FORMAT = "signoff.checkpoint/1"


class Checkpoint(Frozen):
    deployment: str
    at: datetime
    seq: int
    root: str


def make(reader: Reader, key: SigningKey, now: datetime) -> str:
    seq = reader.last_position()
    made = Checkpoint(
        deployment=str(reader.setting("deployment")), at=now, seq=seq, root=_roots(reader, [seq])[seq]
    )
    return documents.write(FORMAT, made.model_dump(mode="json"), key)


def read_all(files: Mapping[str, bytes], trusted: Collection[str]) -> tuple[dict[str, Checkpoint], list[str]]:
    """The usable checkpoints by file name, and what is wrong with each of the others."""
    checkpoints, flaws = {}, []
    for name, data in files.items():
        try:
            checkpoints[name] = _read(data, trusted)
        except Unproven as flaw:
            flaws.append(f"checkpoint {name}: {flaw}")
    return checkpoints, flaws


def findings(reader: Reader, checkpoints: Mapping[str, Checkpoint]) -> list[str]:
    """Call this in the same snapshot as `verify`, which checks each event against its stored hash."""
    found = []
    last, deployment = reader.last_position(), reader.setting("deployment")
    roots = _roots(reader, {each.seq for each in checkpoints.values()})
    for name, each in checkpoints.items():
        if each.deployment != deployment:
            why = f"it is of the deployment {each.deployment!r}, and this ledger of {deployment!r}"
        elif last < each.seq:
            why = f"it covers {each.seq} events, but the ledger has been cut off after number {last}"
        elif roots.get(each.seq) != each.root:
            why = f"some of the first {each.seq} events have been removed or rewritten since it was signed"
        else:
            continue
        found.append(f"checkpoint {name}: {why}")
    return found


def _read(data: bytes, trusted: Collection[str]) -> Checkpoint:
    content = documents.read(FORMAT, data, trusted)
    try:
        return Checkpoint.model_validate({name: value for name, value in content.items() if name != "format"})
    except ValidationError:
        raise Unproven("its fields are not those of a checkpoint") from None


def _roots(reader: Reader, wanted: Collection[int]) -> dict[int, str]:
    """The SHA-256 of the events' hashes, one to a line, as far as each wanted number."""
    running = hashlib.sha256()
    roots = {0: f"sha256:{running.hexdigest()}"}
    for seq, event_hash in scans.event_hashes(reader, max(wanted, default=0)):
        running.update(f"{event_hash}\n".encode())
        if seq in wanted:
            roots[seq] = f"sha256:{running.hexdigest()}"
    return roots
