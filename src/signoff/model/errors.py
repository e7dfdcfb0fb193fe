"""Why something was refused, as a stable code and a sentence."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

HTTP_STATUS: Mapping[str, int] = {
    "invalid_json": 400,
    "invalid_key": 400,
    "unauthenticated": 401,
    "unverified": 401,
    "self_approval": 403,
    "not_eligible": 403,
    "invalid_permit": 403,
    "passkey_required": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "digest_mismatch": 409,
    "expired": 409,
    "already_decided": 409,
    "already_claimed": 409,
    "not_approved": 409,
    "not_claimable": 409,
    "not_unknown": 409,
    "held": 409,
    "stale": 409,
    "revision_limit": 409,
    "comment_limit": 409,
    "no_approver": 409,
    "wrong_kind": 409,
    "no_grant": 409,
    "no_vote": 409,
    "not_gradable": 409,
    "overlap": 409,
    "too_large": 413,
    "invalid_arguments": 422,
    "unknown_action": 422,
    "key_reused": 422,
    "rate_limited": 429,
    "too_many_pending": 429,
    "internal": 500,
    "unavailable": 503,
}

NEEDS_THE_SERVER = (
    "is part of the server, and this environment has only signoff-client. Install the `signoff` package in"
    " another environment: in a clone, run `pip install .`"
)


class SignoffError(Exception):
    """A refusal. Programs branch on `code`; `errors` maps each field at fault to its problem."""

    def __init__(
        self,
        code: str,
        detail: str,
        errors: Mapping[str, str] | None = None,
        *,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(code, detail, errors)
        self.code = code
        self.detail = detail
        self.errors = dict(errors or {})
        self.retry_after = retry_after  # seconds

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"


class NotDone(Exception):
    """Raise it from `execute` or a guarded function when the effect certainly did not happen."""


class Stale(NotDone):
    """Not done, because the target is no longer at `call.expected_version`. The proposal is `stale`."""


class Unreachable(NotDone):
    """Not done, because nothing was sent. Signoff checks again and retries until the deadline."""


class SetupError(Exception):
    """Signoff can't start or reload as it is set up. The message is for the operator."""


class LedgerDown(SetupError):
    """The database did not answer. A change may or may not have been committed."""


def invalid(errors: Mapping[str, str]) -> SignoffError:
    shown = dict(list(errors.items())[:20])
    detail = "; ".join(f"{field}: {problem}" for field, problem in shown.items())
    return SignoffError("invalid_arguments", detail, shown)


def not_found() -> SignoffError:
    return SignoffError("not_found", "There is no such proposal, or you may not read it.")


def invalid_key() -> SignoffError:
    return SignoffError(
        "invalid_key", "Give an Idempotency-Key: a string of 1 to 255 printable ASCII characters."
    )


def check_key(key: object) -> str:
    if not isinstance(key, str) or not re.fullmatch(r"[!-~]([ -~]{0,253}[!-~])?", key):
        raise invalid_key()
    return key


def field_path(*parts: str | int) -> str:
    """Spell a location as `args.items[2].price`. Odd keys are escaped, so that the error is valid text."""
    spelt = (f"[{part}]" if isinstance(part, int) else f".{repr(part[:80])[1:-1]}" for part in parts)
    return "".join(spelt).removeprefix(".") or "body"


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown name: the nearest known one, or a few of them."""
    names = sorted(known)
    if near := get_close_matches(word[:100], names, n=1):
        return f"; did you mean {near[0]!r}?"
    return f"; known: {', '.join(names[:12])}{', ...' * (len(names) > 12)}" if names else ""


class ConfigError(ValueError):
    """A setting that doesn't fit the others. `at` leads from the object that was checked to that setting."""

    def __init__(self, problem: str, *at: str | int) -> None:
        super().__init__(problem)
        self.at = at
