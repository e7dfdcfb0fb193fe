"""Who may read a proposal, and who is told of its events."""

from signoff.model.directory import OPERATOR, Directory
from signoff.model.state import ASKING_EVENTS, OPEN, State, Status
from signoff.model.values import JsonObject
from signoff.policy.approvers import barred, voters

TELLING_EVENTS = ("notified", "alerted", "summary", "commented", "unattended")


def readers(state: State) -> tuple[frozenset[str], frozenset[str]]:
    """The names and the roles that may read the proposal, besides operators and auditors."""
    chooser = [state.parent.chosen_by] if state.parent and state.parent.chosen_by else []
    names = {*chooser, *voters(state), *state.named, *state.adjusters, *state.retracted}
    names |= {vote.sender.actor for vote in state.lapsed} | {each.sender.actor for each in state.comments}
    return barred(state) | names, frozenset({*state.roles, *graders(state)})


def graders(state: State) -> frozenset[str]:
    """The roles that give feedback on the proposal after it has run."""
    grading = state.ruling.grading if state.ruling else None
    return frozenset(filter(None, (grading.demand.role if grading else None, state.review_by)))


def may_read(state: State, name: str, directory: Directory) -> bool:
    """A delegate can read what their delegator is asked to approve, but not what the delegator requested."""
    names, roles = readers(state)
    delegators = directory.delegators(name)
    is_called = state.status is Status.PENDING and not state.named.isdisjoint(delegators)
    has_role = any(roles & directory.roles_of(holder) for holder in (name, *delegators))
    return name in names or has_role or is_called or directory.reads_everything(name)


def audience(event: str, data: JsonObject, state: State, directory: Directory) -> frozenset[str]:
    """The people to tell: those the event names, the requester of an outcome, and operators if unknown."""
    told = set()
    if event in (*ASKING_EVENTS, *TELLING_EVENTS):
        told = set(data["to"])
    elif "status" in data and data["status"] not in OPEN - {Status.UNKNOWN} and state.plan_id is None:
        told = {state.requester, state.request.on_behalf_of}
    if event == "unknown":
        told |= directory.holders([OPERATOR])
    return frozenset(name for name in told if name in directory.people)
