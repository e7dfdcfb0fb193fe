"""What an action's hooks are given, and what they give back."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from signoff.model.values import Frozen

ReportedOutcome = Literal["succeeded", "failed", "unknown", "errored", "stale"]
WHO_ASKS = ("requester", "requester_roles", "on_behalf_of", "on_behalf_of_roles")
HookName = Literal["inspect", "execute", "lookup"]


class Call(Frozen):
    """One call of a hook. Every attempt for a proposal gets the same values."""

    proposal_id: str
    action: str
    args: dict[str, Any]
    idempotency_key: str
    expected_version: int | str | float | None
    not_after: datetime
    requester: str = ""
    requester_roles: list[str] = Field(default_factory=list)
    on_behalf_of: str | None = None
    on_behalf_of_roles: list[str] = Field(default_factory=list)


class Change(Frozen):
    """One line of the card's diff."""

    field: str
    before: Any = None
    after: Any = None


class Inspection(Frozen):
    """What the system of record says about a proposal: a refusal, or the facts to decide on."""

    refuse: StrictStr | None = None
    resource: StrictStr | StrictInt | None = None
    version: StrictInt | StrictStr | StrictFloat | None = None
    facts: dict[str, Any] = Field(default_factory=dict)
    summary: StrictStr | None = None
    system: StrictStr | None = None
    diff: list[Change] = Field(default_factory=list)
    records: Any = None
    reversible: StrictBool | None = None


class Lookup(Frozen):
    """Whether an unclear attempt took effect. `applied=False` means "not yet", unless it is `final`."""

    applied: StrictBool
    result: Any = None
    final: StrictBool = False


class Ending(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STALE = "stale"
    UNCLEAR = "unclear"
    NOT_SENT = "not_sent"


class Reply(Frozen):
    """How one attempt ended, with the provider's own words."""

    ending: Ending
    cause: str = ""
    traceback: str | None = None  # for the log only
    retry_after: float | None = None  # seconds; with NOT_SENT, if the provider itself put it off
    result: Any = None


def exit_code_of(result: object) -> int | None:
    code = result.get("exit_code") if isinstance(result, dict) else None
    return code if type(code) is int else None
