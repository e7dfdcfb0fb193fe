"""What callers send, the same through HTTP and through Temporal."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from signoff.model.envelope import has_a_zone
from signoff.model.errors import invalid
from signoff.model.values import Json, field_errors

MAX_COMMENT_CHARS = 4000


def _says_something(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def _text_or_object(item: object) -> object:
    if not isinstance(item, str | dict):
        raise ValueError("must be a string or an object")
    return item


Words = Annotated[str, AfterValidator(_says_something)]
Comment = Annotated[str, Field(max_length=MAX_COMMENT_CHARS)]
Digest = Annotated[str, Field(max_length=128, description="The digest of the proposal as it was shown.")]


class Body(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    @classmethod
    def read(cls, value: Json) -> Self:
        if not isinstance(value, dict):
            raise invalid({"body": "must be a JSON object"})
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise field_errors(error) from None


class ProposalBody(Body):
    action: str = Field(
        validation_alias=AliasChoices("action", "tool"), description="Also accepted as `tool`."
    )
    args: dict[str, Any]
    reason: Words
    evidence: list[Annotated[str | dict[str, Any], BeforeValidator(_text_or_object)]] | None = None
    on_behalf_of: str | None = Field(None, description="A person in the directory.")
    confidence: float | None = Field(None, ge=0, le=1)


class DecisionBody(Body):
    decision: Literal["approve", "reject"]
    digest: Digest
    comment: Comment | None = None


class RevisionBody(Body):
    digest: Digest | None
    args: dict[str, Any] = Field(description="All the arguments, not only the changed ones.")
    comment: Comment | None = None


class WithdrawalBody(Body):
    comment: Comment | None = None


class SettlementBody(Body):
    applied: bool
    comment: Annotated[Comment, AfterValidator(_says_something)]


class ClaimBody(Body):
    """Only in envelopes: over HTTP the API makes the permit."""

    permit_hash: str = Field(max_length=128)
    valid_until: Annotated[str, AfterValidator(has_a_zone)]


class ReportBody(Body):
    permit: str = Field(max_length=200)
    outcome: Literal["succeeded", "failed", "unknown"]
    result: Any = None


class PauseBody(Body):
    action: str | None = None
    requester: str | None = None
    reason: Comment | None = None
