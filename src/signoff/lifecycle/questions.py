"""A person's answer to a question."""

from signoff.lifecycle import admission
from signoff.lifecycle.decisions import cast, check_digest, check_separation, check_turn
from signoff.lifecycle.draft import Draft, check_kind, saying
from signoff.lifecycle.messages import Answer
from signoff.model.errors import invalid, suggest
from signoff.model.kinds import MOVES
from signoff.model.state import State, Status


def answer(draft: Draft, message: Answer) -> None:
    state, actor = draft.state, message.sender.actor
    check_separation(state, draft.directory, actor, "answer")
    check_kind(state, "answered", "question")
    given = {"option": message.option, "text": message.text}
    if state.status is Status.ANSWERED and (state.votes[0].sender.actor, state.result) == (actor, given):
        draft.repeat = True
        return
    check_turn(draft, actor, "answer")
    check_digest(state, message.digest)
    index = _position(state, message)

    cast(draft, message.sender, "answer", message.text)
    chosen = {"label": message.option} if index is None else state.request.args["options"][index]
    said = f' with "{chosen["label"]}"' if message.option else ""
    explanation = f"Answered by {actor}{said}{saying(message.text)}"
    if index is not None and "action" in chosen:
        child = admission.new_child(draft, admission.request_at(state, index), index)
        draft.children.append(child.finish())
        explanation += f". That proposed {chosen['action']} as {child.state.id}, which has its own outcome"
    draft.set(result=given)
    draft.move("answered", explanation, message.sender, {"result": given}, children=draft.state.children)


def option_for(state: State, button: str) -> str | None:
    """A button names an option by position, since browsers and chat services may alter an id's text."""
    options = state.request.args["options"] if state.kind == "question" else []
    ids = {f"option-{index}": option["id"] for index, option in enumerate(options)}
    return None if button == "text" else str(ids.get(button, button))


def _position(state: State, message: Answer) -> int | None:
    """Of the chosen option, if it is one of the question's own."""
    ids = [option["id"] for option in state.request.args["options"]]
    if message.option is None and (message.text is None or state.plan_id):
        wanted = "retry, skip or cancel" if state.plan_id else "an `option`, or `text`"
        raise invalid({"option": f"answer with {wanted}"})
    if message.option not in (None, *ids, *MOVES):
        raise invalid({"option": f"is not one of the options{suggest(str(message.option), {*ids, *MOVES})}"})
    return ids.index(message.option) if message.option in ids else None
