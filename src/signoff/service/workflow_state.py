"""What a proposal's state asks of its workflow.

It derives from the state, never from a step, so a workflow that reruns a step or starts afresh gets the same.
"""

from signoff.config.live import LiveConfig
from signoff.lifecycle.clock import wake_at
from signoff.model.state import State, Status
from signoff.service.core import Service
from signoff.workflows import wire


def outcome_of(state: State) -> wire.Outcome:
    shown = state.model_dump(
        mode="json", include={"id", "status", "explanation", "digest", "result", "superseded_by"}
    )
    shown |= {name: state.masking.hide(shown[name]) for name in ("explanation", "result")}
    return wire.Outcome(**shown, final=state.final)


def workflow_state(service: Service, state: State) -> wire.Standing:
    queue, work = service.live.queue_for(state), work_for(service.live, state)
    wake = wake_at(state, service.ledger.now())
    job = wire.Job(state.id, work, queue) if work else None
    return wire.Standing(outcome_of(state), state.version, queue, wake.timestamp() if wake else None, job)


def work_for(live: LiveConfig, state: State) -> str | None:
    action = live.actions.get(state.request.action)
    match state.status:
        case Status.RECEIVED:
            return "admit"
        case Status.APPROVED if action is None or action.execute:
            return "execute"
        case Status.EXECUTING if state.claim and state.claim.permit is None:
            return "execute"
        case Status.UNKNOWN if action and action.lookup:
            return "reconcile"
    return None
