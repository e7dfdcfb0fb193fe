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
    approve: Callable[[Any], Any]  # takes what `propose` gave; returns once the outcome is recorded
    allowed: Callable[[str], Any] | None = None  # a call that needs no person, to its result
