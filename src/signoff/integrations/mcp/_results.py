"""Convert a tool's result for storage in Signoff, and an outcome for the MCP client."""

import json
from contextlib import suppress
from dataclasses import replace

from mcp import types
from pydantic import ValidationError

from signoff.client.model_messages import result_message
from signoff.client.running import CallResult
from signoff.client.scripts import Ran
from signoff.model.values import MAX_BYTES, JsonObject, canonical, coerce_json

_MAX_KEPT_BYTES = MAX_BYTES - 4096
_GOOD = ("succeeded", "answered", "notified")
_OPEN = ("received", "pending", "approved", "executing")


def to_keep(result: types.CallToolResult) -> JsonObject:
    """Fit the size limit. Beyond it Signoff keeps only text, where `failed_when` finds no `isError`."""
    parts = {"content", "structured_content", "is_error", "meta"}
    whole: JsonObject = coerce_json(
        result.model_dump(mode="json", by_alias=True, exclude_none=True, include=parts)
    )
    if len(canonical(whole)) <= _MAX_KEPT_BYTES:
        return whole
    # JSON may spell a character with six bytes.
    text = f"{text_of(result)[: _MAX_KEPT_BYTES // 8]}\n[The whole result was too large to keep.]".strip()
    return {"content": [{"type": "text", "text": coerce_json(text)}], "isError": result.is_error}


def answer(call_result: CallResult, whole: types.CallToolResult | None, note: str) -> types.CallToolResult:
    """`whole` is the tool's result if this process has it. `note` follows Signoff's own words."""
    last, result = call_result.last, whole or _kept(call_result)
    blocks = list(result.content) if result else []
    if result is not None:  # The model should read the result's text, not JSON with images in base64.
        first = blocks[0] if blocks else None
        is_plain = isinstance(first, types.TextContent) and not (first.annotations or first.meta)
        text = (
            text_of(result.model_copy(update={"content": blocks[:1]})) if is_plain or not blocks else ""
        ) or None
        blocks = blocks[is_plain:]
        ran = call_result.ran and Ran(text)
        call_result = replace(call_result, last=last.model_copy(update={"result": text}), ran=ran)
    words = " ".join(filter(None, [result_message(call_result), note]))
    status = last.status if call_result.recorded else "unknown"
    response = plain(words, "pending" if status in _OPEN else status, last.id)
    if result is None:
        return response
    response.content += blocks
    theirs = {
        name: it
        for name, it in (result.meta or {}).items()
        if name != types.SERVER_INFO_META_KEY and not name.startswith("signoff/")
    }
    response.meta = theirs | (response.meta or {})
    if (data := result.structured_content) is not None:
        data = data if isinstance(data, dict) else {"result": data}  # older revisions take only an object
        # Some clients show the model structured content in place of the text.
        is_news = note or status != "succeeded" or last.args != call_result.first.args
        response.structured_content = data | {"signoff": words} if is_news else data
    return response


def plain(text: str, status: str = "error", id: str | None = None) -> types.CallToolResult:
    """A pending call is not an error, because some clients end the run after a few errors."""
    return types.CallToolResult(
        content=[types.TextContent(text=text)],
        is_error=status not in (*_GOOD, "pending"),
        _meta={"signoff/status": status} | ({"signoff/id": id} if id else {}),
    )


def ended_in(result: types.CallToolResult) -> str | None:
    """The proposal whose final outcome the result gives."""
    meta = result.meta or {}
    return None if meta.get("signoff/status") in ("pending", "unknown", "error") else meta.get("signoff/id")


def _kept(call_result: CallResult) -> types.CallToolResult | None:
    if call_result.last.kind == "action" and call_result.last.run_by == "requester":
        with suppress(ValidationError):  # no result, or that of a `lookup`, or the text of an exception
            return types.CallToolResult.model_validate(call_result.last.result)
    return None


def text_of(result: types.CallToolResult) -> str:
    text = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
    if text or result.structured_content is None:
        return text
    return json.dumps(result.structured_content, ensure_ascii=False)
