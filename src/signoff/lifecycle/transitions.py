"""Every change of status: from a status, by an event, to a status.

How it works
------------
`lifecycle.step(state, message, directory, now)` is the only code that changes a proposal, and it is pure. It
applies the time, then the message, and returns the new state with its events. `Service.apply` stores both in
one transaction. A status changes only in `Draft.move`, which looks the event up here, so a transition that
this table lacks can't happen. An empty row is a final status.

The claim, from `approved` to `executing`, divides the table.

- Before the claim nothing has run. Any wait can end safely: by a person, by the deadline, or as `stale`.
- The claim follows the last check in the same transaction, and lets one worker call the provider.
- After the claim, only knowledge ends a proposal: the provider's reply, a lookup, the requester's report
  or an operator's settlement. The passing of time leads only to `unknown`.
- `not_sent` is the one way back. It needs a reply, for that very claim, that nothing left the process.

An unclaimed proposal becomes `unknown` only if it may have run after all, as after a restore from a backup.
A reply that contradicts a final status adds an event and changes the explanation, but never the status.
"""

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
        "errored": S.ERRORED,
        "stale": S.STALE,
        "unknown": S.UNKNOWN,
        "not_sent": S.APPROVED,
    },
    S.UNKNOWN: {
        "succeeded": S.SUCCEEDED,
        "failed": S.FAILED,
        "errored": S.ERRORED,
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
    S.ERRORED: {},
    S.DENIED: {},
    S.REJECTED: {},
    S.EXPIRED: {},
    S.WITHDRAWN: {},
    S.SUPERSEDED: {},
    S.STALE: {},
}
