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
Digest = Annotated[str, Field(max_length=128, description="The `digest` of the proposal that you read.")]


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
        validation_alias=AliasChoices("action", "tool"),
        description="The action's name. You may call this field `tool` instead.",
    )
    args: dict[str, Any] = Field(description="The action's arguments.")


class _Origin(Body):
    on_behalf_of: str | None = Field(None, description="The person in the directory for whom you act.")
    reference: str | None = Field(
        None,
        max_length=2000,
        description="Your own reference, such as a conversation's id. No card shows it.",
    )


class _Grounds(_Origin):
    reason: Words = Field(description="Why you are asking. Approvers read this.")
    evidence: list[Annotated[str | dict[str, Any], BeforeValidator(_text_or_object)]] | None = Field(
        None, description="Texts or objects that support your reason. Cards show them as not verified."
    )
    confidence: float | None = Field(
        None,
        ge=0,
        le=1,
        description="How sure you are. Graded rules use it to decide whether to ask a person.",
    )


class Alternative(Body):
    """Something to do instead. A plain string is short for `{"label": string}`."""

    label: Annotated[Words, Field(max_length=200)] = Field(
        description="The text that people see for this choice."
    )
    args: dict[str, Any] | None = Field(
        None, description="The arguments to propose if a person chooses this."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"label": given} if isinstance(given, str) else given


class ProposalBody(_Grounds, _Call):
    doubt: CommentText | None = Field(None, description="Why you are unsure.")
    alternatives: list[Alternative] | None = Field(
        None,
        max_length=MAX_OPTIONS - 1,
        description="Other choices to offer if a graded rule turns the proposal into a question.",
    )


class ProposalBodyWithClaim(ProposalBody):
    """`claim` is not part of the proposal, so you may change it when you repeat a request."""

    claim: bool = Field(
        False, description="Also get the permit, if you run the action yourself and it may run now."
    )


class Option(Alternative):
    """A possible answer. A plain string is short for `{"label": string}`."""

    id: Annotated[Words, Field(max_length=200)] | None = Field(
        None, description="The value by which an answer names this option. It defaults to the label."
    )
    action: str | None = Field(
        None, description="The action to propose, with `args`, if a person chooses this option."
    )

    @model_validator(mode="after")
    def _is_a_whole_call(self) -> Self:
        if (self.action is None) != (self.args is None):
            raise ValueError("give both `action` and `args`, or neither")
        return self


class QuestionArgs(Body):
    question: Annotated[Words, Field(max_length=MAX_COMMENT_CHARS)] = Field(
        description="The question's text."
    )
    role: str = Field(description="The role whose holders are asked.")
    options: list[Option] | None = Field(
        None, max_length=MAX_OPTIONS, description="The answers that people can choose from."
    )
    suggestion: CommentText | None = Field(
        None, description="The answer that you suggest, as an option's id or as text."
    )
    blocking: bool = Field(
        True, description="Set it to false to tell people that you continue without waiting for the answer."
    )


class PlanArgs(Body):
    steps: list[_Call] = Field(
        min_length=1, max_length=MAX_STEPS, description="The actions to run, in order."
    )


class NoticeArgs(Body):
    message: Annotated[Words, Field(max_length=MAX_COMMENT_CHARS)] = Field(description="The notice's text.")
    role: str = Field(description="The role whose holders get the notice.")


class QuestionBody(_Grounds, QuestionArgs):
    pass


class PlanBody(_Grounds, PlanArgs):
    pass


class NoticeBody(_Origin, NoticeArgs):
    pass


class AnswerBody(Body):
    option: str | None = Field(
        None,
        max_length=200,
        description="The id of the option that you choose. A stuck step and an escalated action also take"
        " `retry`, `skip` or `cancel`.",
    )
    text: Annotated[CommentText, AfterValidator(_says_something)] | None = Field(
        None, description="Your answer in your own words, or a remark on the option that you choose."
    )
    digest: Digest | None = Field(None, description="The `digest` of the question that you read.")


class DecisionBody(Body):
    decision: Literal["approve", "reject"] = Field(description="Whether you approve or reject the proposal.")
    digest: Digest
    comment: CommentText | None = Field(
        None, description="A remark on your decision, which the requester can read."
    )
    grant_for: Annotated[str, Field(max_length=40), AfterValidator(_is_a_duration)] | None = Field(
        None,
        exclude_if=lambda it: it is None,
        description="With an approval, also approve similar proposals for this long, such as `30m`. The"
        " proposal's `grant_offer` says which ones.",
    )


class InboxDecisionBody(DecisionBody):
    passkey: dict[str, Any] | None = Field(None, exclude_if=lambda it: it is None)


class RevisionBody(Body):
    digest: Digest | None = Field(description="The `digest` of the proposal that you are replacing.")
    args: dict[str, Any] = Field(
        description="All the new proposal's arguments, including those that don't change."
    )
    comment: CommentText | None = Field(None, description="Why you are revising the proposal.")


class WithdrawalBody(Body):
    comment: CommentText | None = Field(None, description="Why you are taking it back.")


class CommentBody(Body):
    text: Annotated[CommentText, AfterValidator(_says_something)] = Field(description="The comment's text.")
    needs_reply: bool = Field(
        False, description="As an approver, set it to true to ask the requester for a reply."
    )


class FeedbackBody(Body):
    right: bool = Field(description="Whether the action was the right one.")
    comment: CommentText | None = Field(None, description="Why it was right or wrong.")


class AbsenceBody(Body):
    """Give each time in RFC 3339 with a zone, or as a whole day in the absent person's time zone."""

    starts: str | None = Field(
        None, max_length=40, description="When the absence starts. By default it starts now."
    )
    ends: str = Field(
        max_length=40, description="When the absence ends. If you give a day, the absence includes it."
    )
    delegate: str | None = Field(None, description="The person who may decide for you while you are away.")
    person: str | None = Field(
        None,
        description="Who is away, if it isn't you. Only an operator may name someone else, and can't give"
        " a `delegate` for them.",
    )


class SettlementBody(Body):
    applied: bool = Field(description="Whether the action took effect.")
    comment: Annotated[CommentText, AfterValidator(_says_something)] = Field(
        description="How you know, such as what the provider told you."
    )


class ClaimBody(Body):
    """Only in envelopes: over HTTP the API makes the permit."""

    permit_hash: str = Field(max_length=128)
    valid_until: Annotated[str, AfterValidator(has_a_zone)]


class ReportBody(Body):
    permit: str = Field(max_length=200, description="The `permit` that your claim returned.")
    outcome: ReportedOutcome = Field(
        description="How the action ended. `failed` means that it had no effect, `errored` that it ran"
        " and may have done part of its work, `stale` that you did not run it because its"
        " target had changed, and `unknown` that you can't tell."
    )
    result: Any = Field(None, description="What the action returned, or its error.")


class PauseBody(Body):
    action: str | None = Field(None, description="Pause only this action.")
    requester: str | None = Field(None, description="Pause only this requester's actions.")
    reason: CommentText | None = Field(None, description="Why you are pausing.")
