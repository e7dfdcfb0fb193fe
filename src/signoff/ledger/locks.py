"""What a transaction locks on PostgreSQL. SQLite has one writer, so there it holds every lock.

A transaction takes all its locks at its start, in one order, and only then reads the clock and the rows. So
there is no deadlock, and nothing that it has read goes out of date while it waits. A change that finds that
it needs one more lock is rolled back, and starts again with that one too.
"""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

from signoff.ledger.engines import Statement

# For what every transition relies on: pauses, absences and the tables themselves. The others share this lock.
EVERYTHING = "everything"
_KEY_OF_EVERYTHING = 1397311310  # format 1 took it for every change


class MissingLocks(BaseException):
    """It is no `Exception`, so that a rule's error handling lets it through."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = tuple(names)


@dataclass(frozen=True)
class Needs:
    """What a change is expected to lock and to read. It only saves round trips, and may be incomplete."""

    locks: tuple[str, ...] = ()
    reads: tuple[Statement, ...] = ()

    def __add__(self, other: "Needs") -> "Needs":
        return Needs(self.locks + other.locks, self.reads + other.reads)


NOTHING = Needs()


def statements_to_take(names: Collection[str]) -> list[str]:
    if EVERYTHING in names:
        return [f"SELECT pg_advisory_xact_lock({_KEY_OF_EVERYTHING})"]
    own = (f"SELECT pg_advisory_xact_lock({key})" for key in sorted(set(map(_key, names))))
    return [f"SELECT pg_advisory_xact_lock_shared({_KEY_OF_EVERYTHING})", *own]


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="surrogatepass")).digest()[:8]) >> 1
