"""Wait for people to decide on a tool call, and tell the model if it may not run."""

import json
from time import monotonic
from typing import Any

from signoff.client import Gate
from signoff.client.model_messages import result_message
from signoff.client.running import CallResult, await_permit
from signoff.coding_agents.gating import Blocked, HookRun, new_key, waiting_call
from signoff.coding_agents.tools import as_action
from signoff.model.views import Proposal

_OPEN = ("received", "pending", "approved")


def wait_for_a_permit(hook: HookRun, key: str, body: dict[str, Any], deadline: float) -> dict[str, str]:
    action, args = body["action"], body["args"]
    about = waiting_call(action, args)
    with Gate(hook.url, token=hook.token) as gate:
        first = gate.find(key)
        if first and gate.wait(first.id, timeout=0).status not in (*_OPEN, "rejected", "denied"):
            hook.notes.take(about, key)  # Another call has used it up, or it has ended unseen.
            hook.notes.add(about, key := new_key())
            first = None
        first = first or gate.propose(action, args, key=key, reason=body["reason"])
        last = gate.wait(first.id, timeout=max(deadline - monotonic(), 0), until="approved", questions=True)
        if last.status in _OPEN and last.supersedes and waiting_call(action, last.args) != about:
            hook.notes.take(about, key)
            hook.notes.add(waiting_call(action, last.args), key)
            raise Blocked(_revised(first, last))
        permit = None
        if last.status in ("received", "approved"):
            last, permit = gate._transport.run(await_permit(last, max(deadline - monotonic(), 0)))
        if permit or last.status not in _OPEN:
            hook.notes.take(about, key)
        if permit:
            is_as_shown = (
                waiting_call(action, permit.args) == about
                if last.supersedes
                else permit.args | args == permit.args
            )
            if is_as_shown and as_action(hook.call, hook.project) == (action, args):
                return {"id": permit.proposal_id, "permit": permit.permit}
            last = gate.report(permit, "stale", result="Its files or links changed while it waited.")
        raise Blocked(_why_not(first, last, f"{hook.url.rstrip('/')}/proposals/{last.id}"))


def _revised(first: Proposal, last: Proposal) -> str:
    changed = {name: value for name, value in last.args.items() if first.args.get(name) != value}
    how = f"Make the call again with exactly these values: {json.dumps(changed, ensure_ascii=False)}"
    return f"REVISED: A person changed this call, and nothing ran. {how} [Signoff id {last.id}]"


def _why_not(first: Proposal, last: Proposal, link: str) -> str:
    if last.needs_reply:
        how = f"To answer, run exactly this shell command: signoff comment {last.id} 'your reply'"
        return f"QUESTION: {last.explanation} {how}"
    if last.status in _OPEN:
        how = "To go on waiting, make the same call again, unchanged. Don't try another way to do it."
        return f"PENDING: {last.explanation} {how} Tell the user that the card is at {link}"
    if last.status in ("executing", "succeeded", "errored", "unknown"):
        return "DUPLICATE: Nothing ran, as an identical call has used the approval. You may call again."
    return result_message(CallResult(first, last))
