"""What the API answers and the clients return. Later releases may add fields and statuses."""

from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

REQUEST_ID = "Signoff-Request-Id"  # a header: the same for each copy of a request that a client repeats


class View(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)  # a client uses few of them


class Vote(View):
    approver: str
    decision: str = Field(description="approve, reject or answer.")
    at: datetime
    door: str | None = Field(description="The way by which it came, such as `api` or `inbox`.")
    comment: str | None
    acting_for: str | None = Field(description="The absent person for whom a delegate decided.")
    option: str | None = Field(description="The id of the chosen option, if it is an answer.")
    grant_for: str | None = Field(None, exclude_if=lambda it: it is None)


class Need(View):
    """A requirement for approval by `quorum` different people, each with one of `roles` or in `people`."""

    stage: int = Field(description="The number of its stage, counting from 1.")
    open: bool = Field(description="It is false until all earlier stages are approved.")
    roles: list[str]
    people: list[str]
    quorum: int
    approved_by: list[str]


class Feedback(View):
    right: bool
    by: str
    at: datetime
    comment: str | None


class Comment(View):
    """A comment on a proposal. Signoff does not verify what a requester says in one."""

    by: str
    text: str
    needs_reply: bool
    at: datetime


class GrantOffer(View):
    """The similar proposals that an approval with `grant_for` would also approve."""

    covers: str = Field(description="Which proposals the grant would approve, in words.")
    at_most: str = Field(description="The longest `grant_for` that the rule allows.")
    count: int = Field(description="The most proposals that the grant would approve.")


class Grant(View):
    id: str
    proposal_id: str = Field(description="The proposal whose approval created the grant.")
    requester: str
    covers: str
    given_by: list[str]
    expires_at: datetime
    used: int
    count: int


class GrantList(View):
    items: list[Grant]


class Step(View):
    action: str
    args: dict[str, Any]
    status: str = Field(description="waiting, running, stuck, succeeded, skipped or cancelled.")
    proposal_id: str | None = Field(
        description="The proposal of the step's latest attempt, which has its result."
    )


class Proposal(View):
    """A proposal in its current state. Only `status == "succeeded"` means that the action took effect."""

    id: str
    kind: str = Field(description="action, question, plan or notice.")
    status: str
    final: bool = Field(description="Whether it has ended.")
    explanation: str = Field(description="One sentence that explains the status to a person or a model.")
    action: str
    args: dict[str, Any] = Field(description="The arguments as they will run. Sensitive ones are masked.")
    digest: str | None = Field(
        description="The hash that a decision must quote. It is null while the status is `received`."
    )
    requester: str
    on_behalf_of: str | None = Field(description="The person for whom the requester says that it acts.")
    reason: str
    evidence: list[str | dict[str, Any]] = Field(
        description="The requester's evidence, which Signoff does not verify."
    )
    confidence: float | None = Field(description="The requester's own confidence, from 0 to 1.")
    doubt: str | None = Field(description="What the requester says that it is unsure about.")
    alternatives: list[dict[str, Any]] = Field(
        description="Other calls that the requester offers in its place."
    )
    level: str | None = Field(
        description="The level that a graded rule gave it: silent, notify, confirm or escalate."
    )
    over_budget: bool = Field(
        description="Whether it was allowed without asking because every approver had reached their daily"
        " budget. That sends a critical alert."
    )
    choices: list[dict[str, Any]] | None = Field(
        description="The options to choose from, if the proposal takes an answer."
    )
    reference: str | None = Field(description="The requester's own label for it, such as a ticket's id.")
    run_by: str = Field(description="Who runs the action: `signoff`, or `requester` after a claim.")
    inspection: dict[str, Any] | None = Field(
        description="What Signoff itself fetched about the action's target."
    )
    effect: str | None = Field(description="What the policy decided: allow, deny or require_approval.")
    rule: str | None = Field(description="The rule that decided, or null if none matched.")
    policy_version: str | None
    approver_roles: list[str] = Field(
        description="The roles that may decide, including the backups that it has escalated to."
    )
    quorum: int = Field(description="The largest quorum in `needs`.")
    needs: list[Need] = Field(description="The approvals that it requires. All of them must be given.")
    votes: list[Vote]
    editors: list[str] = Field(description="The people who revised it, and so may not approve it.")
    adjusters: list[str] = Field(
        description="The approvers who revised it within what the rule allows, and so may still approve it."
    )
    adjustable: dict[str, str] = Field(
        description="The arguments that an approver may change, and in which direction."
    )
    review_by: str | None = Field(description="The role that is asked for feedback.")
    feedback: Feedback | None
    received_at: datetime
    expires_at: datetime = Field(description="It expires at this time, unless its action has begun to run.")
    ended_at: datetime | None
    result: Any = Field(description="The provider's reply.")
    supersedes: str | None = Field(description="The proposal of which this is a revision.")
    superseded_by: str | None = Field(description="The revision that replaced it.")
    parent: str | None = Field(description="The plan or question that it was made from.")
    children: list[str] = Field(description="The proposals that were made from it, oldest first.")
    steps: list[Step] = Field(description="The steps, if it is a plan.")
    erased_at: datetime | None = Field(None, description="When its arguments and texts were erased.")
    held_for: str | None = Field(
        None,
        description="Why it is on hold: paused, resource_busy, action_busy, worker_stalled, inspect_down,"
        " provider_down or unknown_action. A plan has its current step's reason, or else"
        " step_approval or step_unknown.",
    )
    comments: list[Comment] = Field(default_factory=list)
    needs_reply: bool = Field(
        False, description="Whether an approver's question is waiting for the requester's reply."
    )
    lapsed_votes: list[Vote] = Field(
        default_factory=list,
        description="Approvals that no longer count, because a delegation ended or the approver was"
        " deactivated.",
    )
    passkey_required: bool = Field(
        False, description="Whether approving it needs a passkey, which works only in the inbox."
    )
    grant_offer: GrantOffer | None = None
    granted_on: str | None = Field(
        None, description="If a grant approved it, the proposal whose approval created that grant."
    )
    granted_by: list[str] = Field(default_factory=list)
    chosen_by: str | None = Field(
        None, description="The person who chose it, if it was made from an option or an alternative."
    )


class Question(Proposal):
    """A question. Only `status == "answered"` means that a person has answered it."""

    question: str
    role: str
    options: list[dict[str, Any]]
    suggestion: str | None
    blocking: bool
    answer: dict[str, str | None] | None = Field(
        description="The chosen `option` and the answer's `text`. Either may be null."
    )
    answered_by: str | None
    follow_up: str | None = Field(description="The proposal that was made for the chosen option's action.")

    @classmethod
    def of(cls, proposal: Proposal) -> Self:
        """Also of a proposal at the level `escalate`, which is its own question."""
        fields = {name: getattr(proposal, name) for name in Proposal.model_fields}
        vote = next(iter(proposal.votes), None)
        asked = {"suggestion": None, **proposal.args}
        if proposal.kind != "question":
            why = f": {proposal.doubt}" if proposal.doubt else "."
            asked = {"question": f"{proposal.requester} is unsure about this {proposal.action}{why}"}
            asked |= {"role": proposal.approver_roles[0], "suggestion": "proceed", "blocking": True}
            fields |= {"status": "answered", "final": True} if vote else {}
        chosen = vote and (vote.option or {"approve": "proceed", "reject": None}.get(vote.decision))
        return cls(
            **fields,
            **asked | {"options": proposal.choices},
            answer=vote and {"option": chosen, "text": vote.comment},
            answered_by=vote and vote.approver,
            follow_up=next(iter(proposal.children), None),
        )


class Acknowledged(Proposal):
    """The proposal after your message.

    If `counted` is false, the message is stored but may still be refused.
    """

    counted: bool


class ProposalPage(View):
    items: list[Proposal]
    next_cursor: str | None


class Event(View):
    id: str
    proposal_id: str
    type: str
    at: datetime
    actor: str = Field(description="Who caused it, or `system`.")
    door: str | None = Field(description="The way by which its message came, such as `api` or `inbox`.")
    data: dict[str, Any]


class EventList(View):
    items: list[Event]


class EventPage(View):
    items: list[Event]
    next_cursor: str = Field(
        description="Pass it as `cursor` to get the events after this page. It is never null."
    )


class Permit(View):
    """Permission to run the action once, with these arguments. Report the outcome before `report_by`."""

    permit: str = Field(description="Send this back with the report.")
    proposal_id: str
    action: str
    args: dict[str, Any]
    idempotency_key: str = Field(description="Give this to the provider, so that it can drop a repeat.")
    expected_version: int | str | float | None = Field(
        description="The target's version when it was inspected, if it has one."
    )
    not_after: datetime = Field(description="Don't begin the action after this time.")
    report_by: datetime


class Claimed(Proposal):
    """A new proposal together with its permit. Report the outcome before `report_by`."""

    permit: str
    report_by: datetime
    call: dict[str, Any] = Field(
        description="The call to run. It has a permit's other fields, and its arguments are not masked."
    )


class Pause(View):
    action: str | None
    requester: str | None
    reason: str | None
    by: str
    at: datetime


class PauseList(View):
    items: list[Pause]


class RuleTrial(View):
    rule: str
    effect: str
    outcome: str = Field(description="matched, not_matched, limit_reached, error or not_reached.")
    why: str


class Check(View):
    """What the policy would decide if the proposal were sent now."""

    effect: str = Field(description="allow, deny or require_approval.")
    explanation: str
    rule: str | None
    policy_version: str | None
    level: str | None
    needs: list[Need]
    args: dict[str, Any]
    inspection: dict[str, Any] | None
    rules: list[RuleTrial] = Field(description="The action's rules, in order.")


class Verdict(View):
    effect: str
    rule: str | None
    asks: list[str]


class Difference(View):
    proposal: Proposal
    live: Verdict
    shadow: Verdict


class ShadowPage(View):
    policy_version: str | None = Field(
        description="The shadow policy's version, or null if there is no shadow policy."
    )
    compared: int
    different: int
    items: list[Difference]
    next_cursor: str | None


class Absence(View):
    id: str
    person: str
    delegate: str | None
    starts_at: datetime
    ends_at: datetime
    by: str


class AbsenceList(View):
    items: list[Absence]


class ThresholdMove(View):
    at: datetime
    by: str
    cause: str = Field(description="confident_but_wrong, doubtful_but_right or reset.")
    before: dict[str, float]
    after: dict[str, float]


class Thresholds(View):
    """The confidence thresholds that a graded rule has learned for one action and requester."""

    action: str
    requester: str
    configured: dict[str, float]
    present: dict[str, float]
    samples: int = Field(description="How much feedback has been counted since the thresholds last moved.")
    confident_but_wrong: int
    doubtful_but_right: int
    moves: list[ThresholdMove] = Field(description="The latest 100 changes to the thresholds, oldest first.")


class ThresholdList(View):
    items: list[Thresholds]


class Precedent(View):
    """The decision that people made on an earlier proposal."""

    proposal_id: str
    action: str
    args: dict[str, Any]
    summary: str | None
    requester: str
    decision: str = Field(description="approved, rejected or changed.")
    by: list[str]
    comment: str | None
    changed_to: dict[str, Any] | None
    right: bool | None = Field(
        description="Whether later feedback called the action right. It is null without feedback."
    )
    received_at: datetime


class PrecedentList(View):
    items: list[Precedent]


class FieldProblem(View):
    field: str
    message: str


class Problem(View):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="A stable name for the error, which your code can test.")
    detail: str
    errors: list[FieldProblem] = Field(default_factory=list)
    proposal: Proposal | None = Field(None, description="With a 409, the proposal in its current state.")
