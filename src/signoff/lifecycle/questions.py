"""A person's answer: to a question, or to a proposal whose requester is too unsure of it."""

from signoff.lifecycle import admission
from signoff.lifecycle.decisions import approve, cast, check_digest, check_eligible, check_separation
from signoff.lifecycle.draft import Draft, check_kind, saying
from signoff.lifecycle.messages import Answer
from signoff.model.errors import invalid, suggest
from signoff.model.kinds import MOVES, PROCEED
from signoff.model.state import State
from signoff.model.values import JsonObject


def options(state: State) -> list[JsonObject]:
    if state.kind == "question":
        return list(state.request.args["options"])
    alternatives = [
        {"id": f"alternative-{number}", **each} | ({"action": state.request.action} if "args" in each else {})
        for number, each in enumerate(state.request.alternatives, 1)
    ]
    return [{"id": PROCEED, "label": "Go ahead as proposed"}, *alternatives] if state.takes_answers else []


def option_for(state: State, button: str) -> str | None:
    """A button names an option by position, since browsers and chat services may alter an id's text."""
    ids = {f"option-{index}": option["id"] for index, option in enumerate(options(state))}
    return None if button == "text" else str(ids.get(button, button))


def answer(draft: Draft, message: Answer) -> None:
    state, actor = draft.state, message.sender.actor
    check_separation(state, draft.directory, actor, "answer")
    if not state.takes_answers:
        check_kind(state, "answered", "question")
    if any(
        (v.sender.actor, v.option, v.comment) == (actor, message.option, message.text) for v in state.votes
    ):
        draft.repeat = True
        return
    check_eligible(draft, actor, "answer")
    check_digest(state, message.digest)
    index = _position(state, message)
    if state.kind == "action" and message.option == PROCEED:
        approve(draft, message, message.text, PROCEED)
        return

    chosen = {"label": message.option} if index is None else options(state)[index]
    turns_down = state.kind == "action" and "action" not in chosen
    who = cast(draft, message.sender, "reject" if turns_down else "answer", message.text, message.option)
    said = (f' with "{chosen["label"]}"' if message.option else "") + saying(message.text)
    then = ""
    if index is not None and "action" in chosen:
        child = admission.new_child(draft, admission.request_at(state, index), index)
        draft.children.append(child.finish())
        then = f". That proposed {chosen['action']} as {child.state.id}, which has its own outcome"
    _end(draft, message, f"{who}{said}{then}", turns_down)


def _end(draft: Draft, message: Answer, words: str, turns_down: bool) -> None:
    by, children = message.sender, draft.state.children
    if draft.state.kind == "question":
        draft.set(result={"option": message.option, "text": message.text})
        draft.move("answered", f"Answered by {words}", by, {"result": draft.state.result}, children=children)
    elif turns_down:
        draft.move("rejected", f"Nothing ran: its doubt was answered by {words}", by)
    else:
        draft.set(superseded_by=children[0])
        explanation = f"Nothing ran: its doubt was answered by {words}"
        draft.move("superseded", explanation, by, children=children, superseded_by=children[0])


def _position(state: State, message: Answer) -> int | None:
    """The index of the chosen option, or None for a built-in answer or free text."""
    ids = [option["id"] for option in options(state)]
    is_about_a_step = state.plan_id and state.kind == "question"
    if message.option is None and (message.text is None or is_about_a_step):
        wanted = "retry, skip or cancel" if is_about_a_step else "an `option`, or `text`"
        raise invalid({"option": f"answer with {wanted}"})
    if message.option not in (None, *ids, *MOVES):
        raise invalid({"option": f"is not one of the options{suggest(str(message.option), {*ids, *MOVES})}"})
    return ids.index(message.option) if message.option in ids else None
