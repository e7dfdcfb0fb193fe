"""Every change of status: from a status, by an event, to a status."""

from collections.abc import Mapping

from signoff.model.state import Status as S

TRANSITIONS: Mapping[S, Mapping[str, S]] = {
    S.RECEIVED: {
        "allowed": S.APPROVED,
        "asked": S.PENDING,
        "covered": S.APPROVED,
        "notified": S.NOTIFIED,
        "denied": S.DENIED,
        "stale": S.STALE,
        "unknown": S.UNKNOWN,
        "expired": S.EXPIRED,
        "withdrawn": S.WITHDRAWN,
    },
    S.PENDING: {
        "approved": S.APPROVED,
        "rejected": S.REJECTED,
        "answered": S.ANSWERED,
        "stale": S.STALE,
        "unknown": S.UNKNOWN,
        "expired": S.EXPIRED,
        "withdrawn": S.WITHDRAWN,
        "superseded": S.SUPERSEDED,
    },
    S.APPROVED: {
        "claimed": S.EXECUTING,
        "started": S.RUNNING,
        "reopened": S.PENDING,
        "unknown": S.UNKNOWN,
        "stale": S.STALE,
        "expired": S.EXPIRED,
        "withdrawn": S.WITHDRAWN,
        "superseded": S.SUPERSEDED,
    },
    S.EXECUTING: {
        "succeeded": S.SUCCEEDED,
        "failed": S.FAILED,
        "stale": S.STALE,
        "unknown": S.UNKNOWN,
        "not_sent": S.APPROVED,
    },
    S.UNKNOWN: {
        "succeeded": S.SUCCEEDED,
        "failed": S.FAILED,
        "stale": S.STALE,
    },
    S.RUNNING: {
        "succeeded": S.SUCCEEDED,
        "partial": S.PARTIAL,
        "failed": S.FAILED,
    },
    S.SUCCEEDED: {},
    S.PARTIAL: {},
    S.ANSWERED: {},
    S.NOTIFIED: {},
    S.FAILED: {},
    S.DENIED: {},
    S.REJECTED: {},
    S.EXPIRED: {},
    S.WITHDRAWN: {},
    S.SUPERSEDED: {},
    S.STALE: {},
}


def diagram() -> str:
    """The table as Mermaid, for the docs."""
    edges = (
        f"    {old} --> {new}: {event}" for old, row in TRANSITIONS.items() for event, new in row.items()
    )
    return "\n".join(["stateDiagram-v2", f"    [*] --> {S.RECEIVED}", *edges])
