"""Who may decide a proposal, by the directory as it is now."""

from datetime import timedelta

from signoff.model.directory import OPERATOR, Directory
from signoff.model.ruling import Stage
from signoff.model.state import ASKING_EVENTS, UNCLAIMED, State, Status
from signoff.model.values import JsonObject


def barred(state: State) -> frozenset[str]:
    """Those with a hand in the proposal. They may never approve or settle it, whatever roles they hold."""
    involved = (state.requester, state.request.on_behalf_of, *state.editors)
    return frozenset(name for name in involved if name is not None)


def eligible(state: State, stage: Stage, escalations: int, directory: Directory) -> frozenset[str]:
    return directory.holders(stage.roles(escalations)) - barred(state)


def eligible_now(state: State, directory: Directory) -> frozenset[str]:
    return eligible(state, state.asking, state.escalations, directory) if state.asking else frozenset()


def ever_approvable(state: State, stage: Stage, directory: Directory) -> bool:
    return len(eligible(state, stage, len(stage.escalate), directory)) >= stage.quorum


def escalations_due(state: State, stage: Stage, waited: timedelta, directory: Directory) -> int:
    """How many steps are open: those whose time has come, and further ones while nobody is eligible."""
    due = sum(step.after <= waited for step in stage.escalate)
    while due < len(stage.escalate) and not eligible(state, stage, due, directory):
        due += 1
    return due


def readers(state: State) -> tuple[frozenset[str], frozenset[str]]:
    """The names and the roles that may read the proposal, besides operators and auditors."""
    names = barred(state) | {vote.sender.actor for vote in state.votes}
    return names, frozenset(state.asking.roles(state.escalations) if state.asking else ())


def may_read(state: State, name: str, directory: Directory) -> bool:
    names, roles = readers(state)
    return name in names or bool(roles & directory.roles_of(name)) or directory.reads_everything(name)


def audience(event: str, data: JsonObject, state: State, directory: Directory) -> frozenset[str]:
    """The people to tell of an event: those it asks, those whose outcome it is, and who can settle it."""
    told = set(data["to"]) if event in ASKING_EVENTS else set()
    if "status" in data and data["status"] not in (*UNCLAIMED, Status.EXECUTING):
        told = {state.requester, state.request.on_behalf_of}
    if event == "unknown":
        told |= directory.holders([OPERATOR])
    return frozenset(name for name in directory.people if name in told)
