"""Validate, normalise and mask the arguments of an action, or of a question, plan or notice."""

import secrets
from collections.abc import Iterator

from signoff.config.live import LiveConfig
from signoff.model import bodies
from signoff.model.errors import SignoffError, field_path, invalid, suggest
from signoff.model.kinds import CALLS_UNDER, KINDS, NOTICE, PLAN, QUESTION, calls_in
from signoff.model.masking import Masking
from signoff.model.state import Request
from signoff.model.values import JsonObject, Location, check_size
from signoff.policy.shapes import Shape


def masking_for(live: LiveConfig, action: str, inherited: Masking, *spellings: JsonObject) -> Masking:
    salt = secrets.token_hex(16)
    if under := CALLS_UNDER.get(action):
        sensitive = {name: found.options.sensitive for name, found in live.actions.items()}
        return inherited.covering_calls(under, sensitive, salt, *spellings)
    return inherited.covering(
        () if action in KINDS else live.action(action).options.sensitive, salt, *spellings
    )


def normalise_args(live: LiveConfig, action: str, args: JsonObject) -> JsonObject:
    try:
        normal = (
            _BUILT_IN[action](live, args) if action in KINDS else live.action(action).normalise_args(args)
        )
    except SignoffError as error:  # a user's validator may quote the value
        raise masking_for(live, action, Masking(), args).error(error) from None
    check_size(normal)
    return normal


def normalise_alternatives(live: LiveConfig, sent: Request) -> tuple[JsonObject, ...]:
    if sent.alternatives and sent.action in KINDS:
        raise invalid({"alternatives": "are only for an action"})
    found = []
    for index, each in enumerate(sent.alternatives):
        try:
            found.append(
                each | ({"args": normalise_args(live, sent.action, each["args"])} if "args" in each else {})
            )
        except SignoffError as error:
            named = {f"alternatives[{index}].{field}": problem for field, problem in error.errors.items()}
            raise (invalid(named) if named else error) from None
    check_size(found)
    return tuple(found)


def generated_in(live: LiveConfig, action: str, sent: JsonObject, normal: JsonObject) -> tuple[Location, ...]:
    def in_calls(under: str) -> Iterator[Location]:
        for (index, name, own), (_, _, filled) in zip(
            calls_in(sent, under), calls_in(normal, under), strict=True
        ):
            yield from ((under, index, "args", *path) for path in generated_in(live, name, own, filled))

    if action in KINDS:
        return tuple(in_calls(CALLS_UNDER.get(action, "")))
    return tuple(Shape.of(live.action(action).args_schema).generated(sent, normal))


def _call(live: LiveConfig, action: str, args: JsonObject, *at: str | int) -> JsonObject:
    try:
        return {"action": action, "args": live.action(action).normalise_args(args)}
    except SignoffError as error:
        where = field_path("args", *at)
        if error.errors:
            raise invalid({f"{where}.{field}": problem for field, problem in error.errors.items()}) from None
        raise SignoffError(error.code, f"{where}: {error.detail}") from None


def _role(live: LiveConfig, role: str) -> str:
    if role not in live.roles:
        raise invalid({"args.role": f"unknown role{suggest(role, live.roles)}"})
    return role


def _question(live: LiveConfig, args: JsonObject) -> JsonObject:
    given, options = bodies.QuestionArgs.read(args, "args"), list[JsonObject]()
    for index, option in enumerate(given.options or ()):
        named = {"id": option.id or option.label, "label": option.label}
        if any(earlier[name] == named[name] for earlier in options for name in named):
            raise invalid(
                {field_path("args", "options", index): "has the id or the label of an earlier option"}
            )
        if option.action is not None:
            named |= _call(live, option.action, option.args or {}, "options", index)
        options.append(named)
    return given.model_dump(exclude_none=True) | {"role": _role(live, given.role), "options": options}


def _plan(live: LiveConfig, args: JsonObject) -> JsonObject:
    given = bodies.PlanArgs.read(args, "args").steps
    plan = {
        "steps": [_call(live, step.action, step.args, "steps", index) for index, step in enumerate(given)]
    }
    if len(queues := live.inspecting_queues(plan)) > 1:
        problem = f"no one worker can inspect them all: they use the task queues {', '.join(sorted(queues))}"
        raise invalid({"args.steps": problem})
    return plan


def _notice(live: LiveConfig, args: JsonObject) -> JsonObject:
    given = bodies.NoticeArgs.read(args, "args")
    return {"message": given.message, "role": _role(live, given.role)}


_BUILT_IN = {QUESTION: _question, PLAN: _plan, NOTICE: _notice}
