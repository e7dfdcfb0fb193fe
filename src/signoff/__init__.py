"""Signoff: a durable human-approval gate.

The names here and in `signoff.temporal` are the public Python interface. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from signoff.actions.python import Action, NotDone, Stale, Unreachable, action
    from signoff.client import AsyncGate, Gate
    from signoff.model.errors import SignoffError
    from signoff.model.hooks import Call, Change, Inspection, Lookup
    from signoff.model.views import Proposal

__all__ = [
    "Action",
    "AsyncGate",
    "Call",
    "Change",
    "Gate",
    "Inspection",
    "Lookup",
    "NotDone",
    "Proposal",
    "SignoffError",
    "Stale",
    "Unreachable",
    "action",
]

# Loaded on first use, so that the command line and the workflow sandbox pay only for what they touch.
_HOMES = {
    **dict.fromkeys(["Action", "NotDone", "Stale", "Unreachable", "action"], "actions.python"),
    **dict.fromkeys(["AsyncGate", "Gate"], "client"),
    **dict.fromkeys(["Call", "Change", "Inspection", "Lookup"], "model.hooks"),
    "Proposal": "model.views",
    "SignoffError": "model.errors",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'signoff' has no attribute {name!r}")
        return getattr(import_module(f"signoff.{_HOMES[name]}"), name)
