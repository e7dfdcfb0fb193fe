"""Who may decide a proposal, by the directory as it is now."""

from collections.abc import Iterable, Set
from datetime import timedelta

from signoff.model.directory import OPERATOR, Directory
from signoff.model.ruling import Stage
from signoff.model.state import ASKING_EVENTS, OPEN, Ask, State, Status
from signoff.model.values import JsonObject


def barred(state: State) -> frozenset[str]:
    """Those with a hand in the proposal. They may never approve or settle it, whatever roles they hold."""
    involved = (state.requester, state.request.on_behalf_of, *state.editors)
    return frozenset(name for name in involved if name is not None)


def eligible(state: State, roles: Iterable[str], directory: Directory) -> frozenset[str]:
    return directory.holders(roles) - barred(state)


def eligible_now(state: State, directory: Directory) -> frozenset[str]:
    return eligible(state, state.roles, directory)


def unmet(state: State, asks: Iterable[Ask], voters: Set[str], directory: Directory) -> list[Ask]:
    return [ask for ask in asks if len(voters & eligible(state, ask.roles, directory)) < ask.stage.quorum]


def awaited(state: State, directory: Directory) -> frozenset[str]:
    """Those whose approval would bring it nearer."""
    roles = (role for ask in unmet(state, state.asks, state.approvers, directory) for role in ask.roles)
    return eligible(state, roles, directory) - state.approvers


def ever_approvable(state: State, stage: Stage, directory: Directory) -> bool:
    return len(eligible(state, stage.roles(len(stage.escalate)), directory)) >= stage.quorum


def escalations_due(state: State, stage: Stage, waited: timedelta, directory: Directory) -> int:
    """How many steps are open: those whose time has come, and further ones while nobody is eligible."""
    due = sum(step.after <= waited for step in stage.escalate)
    while due < len(stage.escalate) and not eligible(state, stage.roles(due), directory):
        due += 1
    return due


def readers(state: State) -> tuple[frozenset[str], frozenset[str]]:
    """The names and the roles that may read the proposal, besides operators and auditors."""
    return barred(state) | {vote.sender.actor for vote in state.votes}, frozenset(state.roles)


def may_read(state: State, name: str, directory: Directory) -> bool:
    names, roles = readers(state)
    return name in names or bool(roles & directory.roles_of(name)) or directory.reads_everything(name)


def audience(event: str, data: JsonObject, state: State, directory: Directory) -> frozenset[str]:
    """The people to tell of an event: those it asks, those whose outcome it is, and who can settle it."""
    told = set()
    if event in (*ASKING_EVENTS, "notified"):
        told = set(data["to"])
    elif "status" in data and data["status"] not in OPEN - {Status.UNKNOWN} and state.plan_id is None:
        told = {state.requester, state.request.on_behalf_of}
    if event == "unknown":
        told |= directory.holders([OPERATOR])
    return frozenset(name for name in directory.people if name in told)
