"""Raw requests to the HTTP API, and its problem documents."""

import json
import uuid


def post(stack, content, key=None, by="agent"):
    content = json.dumps(content) if isinstance(content, dict) else content
    return stack.http(
        "POST", "/v1/proposals", by, {"Idempotency-Key": key or uuid.uuid4().hex}, content=content
    )


def body(stack, order, **args):
    return {"action": "refund", "args": stack.args(order, **args), "reason": "Arrived broken"}


def problem(answer):
    document = answer.json()
    assert (answer.headers["Content-Type"], document["status"]) == (
        "application/problem+json",
        answer.status_code,
    )
    return answer.status_code, document["code"]
