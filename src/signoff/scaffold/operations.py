"""Turn one write operation of an OpenAPI document into a `rest:` action."""

import re
from dataclasses import dataclass

from signoff.model.values import JsonObject
from signoff.scaffold.inspecting import draft_inspect
from signoff.scaffold.requests import ActionDraft, add_body, add_parameters
from signoff.scaffold.spec import PLACEHOLDER, Operation, first_line

WRITES = ("post", "put", "patch", "delete")
# HTTP defines these as refusals, whether or not a document lists them.
REFUSALS = (400, 401, 403, 404, 405, 415, 422)
_UNCLEAR = (408, 425, 429, 499)


@dataclass(frozen=True)
class DraftedAction:
    action: JsonObject
    notes: list[str]


def name_of(operation: Operation) -> str:
    words = str(operation.definition.get("operationId") or f"{operation.method} {operation.path}")
    snake = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", words).lower()).strip("_")
    return snake[:120] or operation.method


def drafted(operation: Operation, shared_headers: set[str]) -> DraftedAction:
    draft = ActionDraft(operation, shared_headers)
    add_parameters(draft)
    add_body(draft)
    _add_outcomes(draft)
    draft_inspect(draft)
    styled = draft.rest.get("styles", {}).get("path", {})
    for name in PLACEHOLDER.findall(operation.path):
        if re.fullmatch("branch|ref|tag|path", name) and name not in styled:
            draft.notes.append(
                f"a {name} with a slash is refused; to allow it, give it `slashes` in `styles.path`"
            )
    if own := operation.own_address:
        draft.notes.append(f"it has an address of its own, {own}; give it that `base_url`")
    summary = first_line(operation.definition.get("summary") or "")
    described = {"description": summary} if summary else {}
    return DraftedAction(described | {"args": draft.args_schema(), "rest": draft.settings()}, draft.notes)


def _add_outcomes(draft: ActionDraft) -> None:
    responses, rest = draft.operation.responses, draft.rest
    codes = sorted(int(code) for code in responses if code.isdecimal())
    done = [code for code in codes if 200 <= code < 300 and code != 202]
    if "2XX" in responses:
        done = sorted({*done, 200, 201, 204})
    elif not done and 202 in codes:
        done = [202]
        draft.notes.append("202 counts as done, though it says only that the work was accepted")
    elif 202 in codes:
        draft.notes.append("a 202 would be `unknown`; add it to `succeeded` if accepted work counts as done")
    elif not done:
        done = [200, 201, 204]
        if any(300 <= code < 400 for code in codes):
            draft.notes.append("its document gives only a redirect; add that to `succeeded` if it means done")
    rest["succeeded"] = f"status in {done}"
    # With a key, a conflict may say that an earlier try is still running.
    unclear = (*_UNCLEAR, *[409] * ("idempotency_header" in rest), *[412] * ("if_match" in rest))
    refusals = sorted({*REFUSALS, *(code for code in codes if 400 <= code < 500 and code not in unclear)})
    if len(refusals) > len(REFUSALS):
        rest["failed"] = f"status in {refusals}"
    fields = draft.operation.spec.fields(draft.operation.reply_schema(*done))
    for flag in [name for name in ("ok", "success") if fields.get(name, {}).get("type") == "boolean"][:1]:
        rest["succeeded"] += f" and (type(body) != map or not has(body.{flag}) or body.{flag} != false)"
        draft.notes.append(
            f"a reply with `{flag}: false` would be `unknown`; add to `failed` those that did nothing"
        )
