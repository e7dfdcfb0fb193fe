"""What the API answers and the clients return. Later releases may add fields and statuses."""

from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

REQUEST_ID = "Signoff-Request-Id"  # a header: the same for each copy of a request that a client repeats


class View(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)  # a client uses few of them


class Vote(View):
    approver: str
    decision: str
    at: datetime
    door: str | None
    comment: str | None
    acting_for: str | None = Field(description="The absent person whose authority a delegate used.")
    option: str | None
    grant_for: str | None = Field(None, exclude_if=lambda it: it is None)


class Need(View):
    """`quorum` different people, each with one of `roles` or among `people`."""

    stage: int = Field(description="From 1.")
    open: bool = Field(description="False until the stages before it are met.")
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
    """If it is by the requester, it is a claim and is not verified."""

    by: str
    text: str
    needs_reply: bool
    at: datetime


class GrantOffer(View):
    """What an approval with `grant_for` would also cover."""

    covers: str
    at_most: str
    count: int


class Grant(View):
    id: str
    proposal_id: str = Field(description="On which it was given.")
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
    proposal_id: str | None = Field(description="Its latest try, which has the result.")


class Proposal(View):
    """A proposal as the ledger has it now. Only `status == "succeeded"` means that the effect happened."""

    id: str
    kind: str = Field(description="action, question, plan or notice.")
    status: str
    final: bool
    explanation: str = Field(description="One sentence for a person or a model.")
    action: str
    args: dict[str, Any]
    digest: str | None = Field(description="What a decision binds to; null while `received`.")
    requester: str
    on_behalf_of: str | None
    reason: str
    evidence: list[str | dict[str, Any]] = Field(description="Claimed by the requester.")
    confidence: float | None
    doubt: str | None
    alternatives: list[dict[str, Any]]
    level: str | None = Field(description="Under a graded rule: silent, notify, confirm or escalate.")
    over_budget: bool = Field(description="It ran unasked, with a critical alert.")
    choices: list[dict[str, Any]] | None = Field(description="The options of an answer, if it takes one.")
    reference: str | None
    run_by: str = Field(description="signoff, or requester if it is to be claimed.")
    inspection: dict[str, Any] | None = Field(description="Fetched by Signoff.")
    effect: str | None = Field(description="What policy said: allow, deny or require_approval.")
    rule: str | None
    policy_version: str | None
    approver_roles: list[str] = Field(description="The roles that may decide, backups included once called.")
    quorum: int = Field(description="The largest in `needs`.")
    needs: list[Need] = Field(description="All must be met.")
    votes: list[Vote]
    editors: list[str]
    adjusters: list[str] = Field(description="Approvers who changed only what the rule lets them.")
    adjustable: dict[str, str]
    review_by: str | None = Field(description="The role that is asked for feedback.")
    feedback: Feedback | None
    received_at: datetime
    expires_at: datetime
    ended_at: datetime | None
    result: Any = Field(description="The provider's reply.")
    supersedes: str | None
    superseded_by: str | None
    parent: str | None = Field(description="The plan or question that it was made from.")
    children: list[str] = Field(description="The proposals that were made from it, oldest first.")
    steps: list[Step] = Field(description="Of a plan.")
    erased_at: datetime | None = Field(None, description="When its arguments and texts were erased.")
    held_for: str | None = Field(
        None,
        description="If on hold: paused, resource_busy, action_busy, worker_stalled, inspect_down,"
        " provider_down or unknown_action. A plan has that of its step, or step_approval or step_unknown.",
    )
    comments: list[Comment] = Field(default_factory=list)
    needs_reply: bool = Field(False, description="An approver's question waits for the requester's comment.")
    lapsed_votes: list[Vote] = Field(
        default_factory=list,
        description="Approvals that are void, since a delegation ended or their approver was deactivated.",
    )
    passkey_required: bool = Field(False, description="It can be approved only on its card in the inbox.")
    grant_offer: GrantOffer | None = None
    granted_on: str | None = Field(
        None, description="If a grant covers it: the proposal on which that was given."
    )
    granted_by: list[str] = Field(default_factory=list)
    chosen_by: str | None = Field(None, description="Who chose it, if it is an option or an alternative.")


class Question(Proposal):
    """Only `status == "answered"` means that a person has answered."""

    question: str
    role: str
    options: list[dict[str, Any]]
    suggestion: str | None
    blocking: bool
    answer: dict[str, str | None] | None = Field(description="`option` and `text`; either may be null.")
    answered_by: str | None
    follow_up: str | None = Field(description="The proposal of the chosen option's action.")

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
    """The proposal after a message. If not `counted`, the message is durable but may still be refused."""

    counted: bool


class ProposalPage(View):
    items: list[Proposal]
    next_cursor: str | None


class Event(View):
    id: str
    proposal_id: str
    type: str
    at: datetime
    actor: str
    door: str | None
    data: dict[str, Any]


class EventList(View):
    items: list[Event]


class EventPage(View):
    items: list[Event]
    next_cursor: str = Field(description="Never null: keep it, and ask again for what has happened since.")


class Permit(View):
    """Leave to run the action once, with these arguments. Report the outcome before `report_by`."""

    permit: str
    proposal_id: str
    action: str
    args: dict[str, Any]
    idempotency_key: str
    expected_version: int | str | float | None
    not_after: datetime
    report_by: datetime


class Claimed(Proposal):
    """A proposal that was claimed by the request that proposed it. Report the outcome before `report_by`."""

    permit: str
    report_by: datetime
    call: dict[str, Any] = Field(description="What to run: the other fields of a permit, with no masks.")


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
    """What would become of a proposal if it were sent now."""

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
    policy_version: str | None = Field(description="Of the shadow policy; null if there is none.")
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
    """What has been learned for one action and requester, from a rule's `configured` thresholds."""

    action: str
    requester: str
    configured: dict[str, float]
    present: dict[str, float]
    samples: int = Field(description="Since the last move.")
    confident_but_wrong: int
    doubtful_but_right: int
    moves: list[ThresholdMove] = Field(description="The latest 100, oldest first.")


class ThresholdList(View):
    items: list[Thresholds]


class Precedent(View):
    """What people made of an earlier proposal."""

    proposal_id: str
    action: str
    args: dict[str, Any]
    summary: str | None
    requester: str
    decision: str = Field(description="approved, rejected or changed.")
    by: list[str]
    comment: str | None
    changed_to: dict[str, Any] | None
    right: bool | None = Field(description="Later feedback, if any.")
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
    code: str = Field(description="Stable; branch on this.")
    detail: str
    errors: list[FieldProblem] = Field(default_factory=list)
    proposal: Proposal | None = Field(None, description="With a 409, the proposal as it really stands.")
