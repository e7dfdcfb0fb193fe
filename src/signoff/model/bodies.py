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
    model_validator,
)

from signoff.model.durations import parse_duration
from signoff.model.errors import invalid
from signoff.model.hooks import ReportedOutcome
from signoff.model.kinds import MAX_OPTIONS, MAX_STEPS
from signoff.model.values import Json, field_errors, has_a_zone

MAX_COMMENT_CHARS = 4000


def _says_something(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def _is_a_duration(text: str) -> str:
    parse_duration(text)
    return text


def _text_or_object(item: object) -> object:
    if not isinstance(item, str | dict):
        raise ValueError("must be a string or an object")
    return item


Words = Annotated[str, AfterValidator(_says_something)]
CommentText = Annotated[str, Field(max_length=MAX_COMMENT_CHARS)]
Digest = Annotated[str, Field(max_length=128, description="The digest of the proposal as it was shown.")]


class Body(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    @classmethod
    def read(cls, value: Json, *at: str) -> Self:
        if not isinstance(value, dict):
            raise invalid({"body": "must be a JSON object"})
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise field_errors(error, *at) from None


class _Call(Body):
    action: str = Field(
        validation_alias=AliasChoices("action", "tool"), description="Also accepted as `tool`."
    )
    args: dict[str, Any]


class _Origin(Body):
    on_behalf_of: str | None = Field(None, description="A person in the directory.")
    reference: str | None = Field(
        None, max_length=2000, description="Yours, such as a conversation's id. Kept, and not shown on cards."
    )


class _Grounds(_Origin):
    reason: Words
    evidence: list[Annotated[str | dict[str, Any], BeforeValidator(_text_or_object)]] | None = None
    confidence: float | None = Field(None, ge=0, le=1)


class Alternative(Body):
    """Text alone stands for `{"label": text}`."""

    label: Annotated[Words, Field(max_length=200)]
    args: dict[str, Any] | None = Field(None, description="Proposed instead, if it is chosen.")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"label": given} if isinstance(given, str) else given


class ProposalBody(_Grounds, _Call):
    doubt: CommentText | None = Field(None, description="Why you are unsure.")
    alternatives: list[Alternative] | None = Field(None, max_length=MAX_OPTIONS - 1)


class ProposalBodyWithClaim(ProposalBody):
    """`claim` is no part of the proposal, so a repeat may differ in it."""

    claim: bool = Field(False, description="If you run the action and it may run now, get its permit too.")


class Option(Alternative):
    """Text alone stands for `{"label": text}`."""

    id: Annotated[Words, Field(max_length=200)] | None = Field(None, description="The label, by default.")
    action: str | None = Field(None, description="Proposed, with `args`, if this option is chosen.")

    @model_validator(mode="after")
    def _is_a_whole_call(self) -> Self:
        if (self.action is None) != (self.args is None):
            raise ValueError("give both `action` and `args`, or neither")
        return self


class QuestionArgs(Body):
    question: Annotated[Words, Field(max_length=MAX_COMMENT_CHARS)]
    role: str = Field(description="Who is asked.")
    options: list[Option] | None = Field(None, max_length=MAX_OPTIONS)
    suggestion: CommentText | None = Field(None, description="Your own answer: an option's id, or text.")
    blocking: bool = Field(True, description="False tells the reader that you carry on meanwhile.")


class PlanArgs(Body):
    steps: list[_Call] = Field(min_length=1, max_length=MAX_STEPS)


class NoticeArgs(Body):
    message: Annotated[Words, Field(max_length=MAX_COMMENT_CHARS)]
    role: str = Field(description="Who is told.")


class QuestionBody(_Grounds, QuestionArgs):
    pass


class PlanBody(_Grounds, PlanArgs):
    pass


class NoticeBody(_Origin, NoticeArgs):
    pass


class AnswerBody(Body):
    option: str | None = Field(None, max_length=200, description="An option's id, or retry, skip or cancel.")
    text: Annotated[CommentText, AfterValidator(_says_something)] | None = Field(
        None, description="The answer in your own words, or a remark on the option."
    )
    digest: Digest | None = None


class DecisionBody(Body):
    decision: Literal["approve", "reject"]
    digest: Digest
    comment: CommentText | None = None
    grant_for: Annotated[str, Field(max_length=40), AfterValidator(_is_a_duration)] | None = Field(
        None,
        description="With an approval: also cover the like for so long, such as 30m.",
        exclude_if=lambda it: it is None,
    )


class InboxDecisionBody(DecisionBody):
    passkey: dict[str, Any] | None = Field(None, exclude_if=lambda it: it is None)


class RevisionBody(Body):
    digest: Digest | None
    args: dict[str, Any] = Field(description="All the arguments, not only the changed ones.")
    comment: CommentText | None = None


class WithdrawalBody(Body):
    comment: CommentText | None = None


class CommentBody(Body):
    text: Annotated[CommentText, AfterValidator(_says_something)]
    needs_reply: bool = Field(False, description="An approver's question, which the requester is told of.")


class FeedbackBody(Body):
    right: bool = Field(description="Was the action the right one?")
    comment: CommentText | None = None


class AbsenceBody(Body):
    """A time is RFC 3339 with a zone, or a whole day in the person's own time zone."""

    starts: str | None = Field(None, max_length=40, description="Now, by default.")
    ends: str = Field(max_length=40)
    delegate: str | None = Field(None, description="A person who may decide for you meanwhile.")
    person: str | None = Field(None, description="An operator may mark someone else away, with no delegate.")


class SettlementBody(Body):
    applied: bool
    comment: Annotated[CommentText, AfterValidator(_says_something)]


class ClaimBody(Body):
    """Only in envelopes: over HTTP the API makes the permit."""

    permit_hash: str = Field(max_length=128)
    valid_until: Annotated[str, AfterValidator(has_a_zone)]


class ReportBody(Body):
    permit: str = Field(max_length=200)
    outcome: ReportedOutcome
    result: Any = None


class PauseBody(Body):
    action: str | None = None
    requester: str | None = None
    reason: CommentText | None = None
