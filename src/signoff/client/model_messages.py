"""Describe a call's result to a language model. Only a message that starts with DONE means an effect."""

import json

from signoff.client.running import CallResult
from signoff.model.errors import SignoffError
from signoff.model.values import Json, jsonable
from signoff.model.views import Proposal

_NO_EFFECT = {
    "rejected": "Don't send it again unchanged.",
    "denied": "Nothing ran. Don't send it again unchanged.",
    "expired": "That is not a yes.",
    "withdrawn": "",
    "stale": "Look up the present state before you try again.",
    "failed": "",
}


def result_message(call: CallResult) -> str:
    last, ran = call.last, call.ran
    if ran and not call.recorded:
        gave = f"raised {ran.error!r}" if ran.error else f"returned {_text(jsonable(ran.value))}"
        words = f"UNKNOWN: The tool ran and {gave}, but Signoff has not recorded that. Don't call it again."
    else:
        words = _status_message(last, jsonable(ran.value) if ran and not ran.error else last.result)
    return " ".join(filter(None, [words, _revision_note(call.first, last), f"[Signoff id {last.id}]"]))


def question_message(call: CallResult, tool: str) -> str:
    """`tool` is the one with which the model can reply."""
    last = call.last
    how = (
        f'To answer, call {tool} with the id "{last.id}" and your `reply`. To change the call, also give it '
        "the changed `arguments`. It then waits for the decision, and gives the outcome. "
        "Don't send the first call again, and don't act as if it were done."
    )
    parts = [
        f"QUESTION: {last.explanation}",
        how,
        _revision_note(call.first, last),
        f"[Signoff id {last.id}]",
    ]
    return " ".join(filter(None, parts))


def error_message(error: SignoffError) -> str:
    if error.code in ("unavailable", "internal", "unexpected_response"):
        doubt = "Nothing ran here, but the request may have been received."
        return f"ERROR: {error.detail} That is not a yes. {doubt}"
    return f"ERROR: {error.detail.rstrip('.')}. That is not a yes, and nothing ran."


def _status_message(proposal: Proposal, result: Json) -> str:
    status, why = proposal.status, proposal.explanation
    gave = "" if result is None else f" Result: {_text(result)}"
    if status == "succeeded":
        return f"DONE: {why}{gave}"
    if status == "rejected" and proposal.votes[-1].option == "retry":
        return f"REJECTED: {why} Check the call again. After that, you may send it again."
    if status in _NO_EFFECT:
        return f"{status.upper()}: {why} {_NO_EFFECT[status]}".rstrip() + gave
    if status == "errored":
        return f"ERRORED: {why}{gave}"
    if status == "unknown" or proposal.held_for == "step_unknown":
        return f"UNKNOWN: {why}{gave}"
    if proposal.final:
        return f"{status.upper()}: {why}"
    if proposal.kind == "question":
        return f"PENDING: {why} Don't act as if it were answered."
    # After approval the explanation says "approved", which a model might mistake for the outcome.
    if status in ("approved", "executing") and not _is_on_hold(proposal):
        why = "It has no outcome yet."
    return f"PENDING: {why} Don't act as if it were done, and don't send it again."


def _is_on_hold(proposal: Proposal) -> bool:
    if "held_for" not in proposal.model_fields_set:
        # A server of the first release reports a hold only in the explanation.
        return "On hold" in proposal.explanation
    return proposal.held_for not in (None, "provider_down")


def _revision_note(first: Proposal, last: Proposal) -> str:
    if last.args == first.args:
        return ""
    people = [*last.editors, *last.adjusters] or [vote.approver for vote in first.votes if vote.option]
    if people:
        who = f"A person ({', '.join(dict.fromkeys(people))})"
    else:
        who = "A person" if last.parent else "A revision"
    return f"{who} changed the arguments. The final arguments: {_text(last.args)}"


def _text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
