"""The same work on each system: propose, wait, approve, one effect, record.

Each module has an async context manager that starts its system and yields a `Contender`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Contender:
    """Its functions may be sync or async."""

    propose: Callable[[str], Any]  # returns once it waits for a person
    # It takes what `propose` gave, and returns once the outcome is recorded. Signoff's returns the time at
    # which the vote was acknowledged.
    approve: Callable[[Any], Any]
    allowed: Callable[[str], Any] | None = None  # a call that needs no person, to its result
    guarded: Callable[[str], Any] | None = None  # the same, with an effect that runs in the caller
    read: Callable[[str], Any] | None = None  # of one proposal, by the client that `guarded` uses
