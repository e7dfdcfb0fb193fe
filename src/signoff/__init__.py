"""Signoff: a durable human-approval gate.

The public Python interface is the names here, and the `__all__` of `signoff.temporal`, `signoff.testing` and
the modules of `signoff.integrations`. All else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from signoff.actions.python import Action, action
    from signoff.client import AsyncGate, Gate
    from signoff.client.guarding import GuardError
    from signoff.model.errors import NotDone, SignoffError, Stale, Unreachable
    from signoff.model.hooks import Call, Change, Inspection, Lookup
    from signoff.model.views import Proposal, Question

__all__ = [
    "Action",
    "AsyncGate",
    "Call",
    "Change",
    "Gate",
    "GuardError",
    "Inspection",
    "Lookup",
    "NotDone",
    "Proposal",
    "Question",
    "SignoffError",
    "Stale",
    "Unreachable",
    "action",
]

# Loaded on first use, so that the command line and the workflow sandbox pay only for what they touch.
_HOMES = {
    **dict.fromkeys(["Action", "action"], "actions.python"),
    **dict.fromkeys(["AsyncGate", "Gate"], "client"),
    **dict.fromkeys(["Call", "Change", "Inspection", "Lookup"], "model.hooks"),
    "GuardError": "client.guarding",
    **dict.fromkeys(["Proposal", "Question"], "model.views"),
    **dict.fromkeys(["NotDone", "SignoffError", "Stale", "Unreachable"], "model.errors"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'signoff' has no attribute {name!r}")
        return getattr(import_module(f"signoff.{_HOMES[name]}"), name)
