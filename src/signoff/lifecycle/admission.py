"""A proposal's arrival, and what follows from policy's ruling on it."""

from signoff.lifecycle import clock
from signoff.lifecycle.draft import Draft, Step
from signoff.lifecycle.messages import Admit
from signoff.model.ruling import Ruling
from signoff.model.state import Event, State, Status
from signoff.model.values import JsonObject
from signoff.policy import approvers


def receive(state: State) -> Step:
    data: JsonObject = {
        "status": state.status.value,
        "action": state.request.action,
        "requester": state.requester,
    }
    if state.supersedes:
        data |= {"supersedes": state.supersedes, "editors": list(state.editors)}
    said = state.request.model_dump(mode="json", exclude={"action"})
    return Step(state, (Event("received", state.origin, data, said),))


def admit(draft: Draft, message: Admit) -> None:
    if draft.state.status is not Status.RECEIVED:
        return
    ruling = message.ruling
    draft.set(inspection=message.inspection, ruling=ruling)
    if ruling.effect != "deny":
        draft.set(expires_at=draft.state.received_at + ruling.expires_in)
    draft.set(digest=draft.state.compute_digest())

    proof: JsonObject = {
        "digest": draft.state.digest,
        "rule": ruling.rule,
        "rule_source": ruling.source,
        "terms": ruling.model_dump(mode="json", include={"effect", "stages", "expires_in"}),
        "policy_version": ruling.policy_version,
        "expires_at": draft.state.expires_at.isoformat(),
    }
    seen: JsonObject = {"inspection": message.inspection and message.inspection.model_dump(mode="json")}
    seen["charge"] = (
        ruling.charge and ruling.charge.model_dump()
    )  # made of arguments, so kept out of the chain
    if denial := _denial(draft, ruling):
        draft.move("denied", denial, details=seen, **proof)
    elif ruling.effect == "allow":
        draft.move("allowed", f"Allowed by {ruling.rule}; it has not run yet", details=seen, **proof)
    else:
        asked = sorted(approvers.eligible_now(draft.state, draft.directory))
        draft.move("asked", clock.waiting_for(draft.state), details=seen, to=asked, **proof)
    clock.catch_up(draft)


def _denial(draft: Draft, ruling: Ruling) -> str | None:
    if ruling.effect == "deny":
        return "Denied" + (f" by {ruling.rule}" if ruling.rule else "") + _because(ruling.message)
    if shortage := missing_approvers(draft, draft.state):
        return f"Denied, because {shortage}"
    return None


def _because(message: str | None) -> str:
    return f": {message}" if message else ""


def missing_approvers(draft: Draft, state: State) -> str | None:
    for stage in state.ruling.stages if state.ruling else ():
        if not approvers.ever_approvable(state, stage, draft.directory):
            roles = " or ".join(dict.fromkeys(stage.roles(len(stage.escalate))))
            return (
                f"nobody could ever approve it: it needs {stage.quorum} of {roles}, not counting"
                " its requester, the person it acts for and its editors"
            )
    return None
