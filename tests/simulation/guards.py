"""Ways to take one guard out of Signoff, each of which the simulation must notice."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest.mock import AsyncMock, patch

from signoff.ledger.reader import Resource
from signoff.lifecycle import claims, effect
from signoff.model.state import Status
from signoff.policy import approvers

_unmet, _claim = approvers.unmet, claims.claim
_attempted = effect.attempted


def _as_if_for_the_present_claim(draft, message):
    """Replies name no claim: each counts for the present one, however often it comes, or else is dropped."""
    if claimed := draft.state.claim:
        draft.set(claim=claimed.model_copy(update={"answered": ()}))
        _attempted(draft, replace(message, attempt=claimed.latest_attempt))


def _one_is_enough(state, asks, having, directory):
    return [] if having else _unmet(state, asks, having, directory)


def _never_busy(reader, state):
    return Resource(None, 0)


def _another_permit(draft, message):
    if draft.state.claim and draft.state.status == "executing":
        draft.set(claim=None, status=Status.APPROVED)
    _claim(draft, message)


def _nothing(*_, **__):
    return None


_NO_CONSTRAINT = {"signoff.ledger.writer._claim_rows": lambda step: ()}
# For each guard, what stands in for its code.
GUARDS = {
    "claim-numbers": {"signoff.lifecycle.effect.attempted": _as_if_for_the_present_claim, **_NO_CONSTRAINT},
    "idempotent-only": {"signoff.lifecycle.effect._why_no_retry": _nothing},
    "one-permit": {"signoff.lifecycle.claims.claim": _another_permit, **_NO_CONSTRAINT},
    "late-step": {
        "signoff.service.core.Service._correct_the_plan": _nothing,
        "signoff.ledger.reader.Reader.earlier_success": _nothing,
    },
    "current-files": {"signoff.config.live.LiveConfig.is_current": True},
    "present-policy": {"signoff.service.last_check._policy": _nothing},
    "precondition": {"signoff.service.last_check._preconditions": _nothing},
    "pause": {"signoff.service.last_check._pause": _nothing},
    "resource": {"signoff.ledger.reader.Reader.resource": _never_busy},
    "stalled-worker": {"signoff.service.execution._has_stalled": _nothing},
    "request-ids": {"signoff.ledger.writer.Writer.is_first": lambda writer, sender: True},
    "quorum": {"signoff.policy.approvers.unmet": _one_is_enough},
    "limit": {"signoff.ledger.writer.Writer.reserve": _nothing},
    "grant-count": {"signoff.ledger.grants.count_a_use": _nothing},
    "grant-check": {"signoff.service.signatures.grant_holds": lambda *_: True},
    "digest": {"signoff.lifecycle.decisions.check_digest": _nothing},
    "separation": {"signoff.policy.approvers.barred": lambda state: frozenset()},
    "confidence": {"signoff.policy.grading.level_of": lambda confidence, thresholds: "silent"},
    "lost-signals": {"signoff.ledger.signals.any_is_due": _nothing},
    "waking": {"signoff.service.waking.Waker._room_for": _nothing},
    "sweep": {"signoff.service.sweep.Sweep._restart_lost": AsyncMock()},
}


@contextmanager
def without(guard):
    """`patch` fails if the guard's code has been renamed."""
    with ExitStack() as patched:
        for name, stand_in in GUARDS[guard].items() if guard else ():
            patched.enter_context(patch(name, stand_in))
        yield
