"""Signoff: a durable human-approval gate.

The public Python interface is the names here, and the `__all__` of `signoff.temporal`, `signoff.testing` and
the modules of `signoff.integrations`. All else is private.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from signoff.actions.python import Action, action
    from signoff.client import AsyncGate, Gate
    from signoff.client.guarding import GuardError
    from signoff.model.errors import NotDone, SignoffError, Stale, Unreachable
    from signoff.model.hooks import Call, Change, Inspection, Lookup
    from signoff.model.views import (
        Absence,
        Acknowledged,
        Check,
        Event,
        EventPage,
        Grant,
        Pause,
        Permit,
        Precedent,
        Proposal,
        ProposalPage,
        Question,
        ShadowPage,
        Thresholds,
    )

__all__ = [
    "Absence",
    "Acknowledged",
    "Action",
    "AsyncGate",
    "Call",
    "Change",
    "Check",
    "Event",
    "EventPage",
    "Gate",
    "Grant",
    "GuardError",
    "Inspection",
    "Lookup",
    "NotDone",
    "Pause",
    "Permit",
    "Precedent",
    "Proposal",
    "ProposalPage",
    "Question",
    "ShadowPage",
    "SignoffError",
    "Stale",
    "Thresholds",
    "Unreachable",
    "action",
]

# Loaded on first use, so that the command line and the workflow sandbox pay only for what they touch.
_HOMES = {
    **dict.fromkeys(["Action", "action"], "actions.python"),
    **dict.fromkeys(["AsyncGate", "Gate"], "client"),
    **dict.fromkeys(["Call", "Change", "Inspection", "Lookup"], "model.hooks"),
    "GuardError": "client.guarding",
    **dict.fromkeys(
        ["Absence", "Acknowledged", "Check", "Event", "EventPage", "Grant", "Pause"], "model.views"
    ),
    **dict.fromkeys(["Permit", "Precedent", "Proposal", "ProposalPage", "Question"], "model.views"),
    **dict.fromkeys(["ShadowPage", "Thresholds"], "model.views"),
    **dict.fromkeys(["NotDone", "SignoffError", "Stale", "Unreachable"], "model.errors"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'signoff' has no attribute {name!r}")
        if find_spec(home := f"signoff.{_HOMES[name]}") is None:
            raise ImportError(f"signoff.{name} {import_module('signoff.model.errors').NEEDS_THE_SERVER}")
        return getattr(import_module(home), name)
