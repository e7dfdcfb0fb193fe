"""A stand-in for a Stripe-style refund API, on loopback: python stand_in.py

It takes form bodies, replays the first answer to a key (a 500 too), and forgets keys after a day.
A charge whose id ends in `500` is refunded, but answered with a 500.
"""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

KEY = "sk_test_stand_in"
KEYS_LAST_SECONDS = 24 * 3600

Answer = tuple[int, dict[str, Any]]


def error(status: int, kind: str, message: str) -> Answer:
    return status, {"error": {"type": kind, "message": message}}


class Payments(ThreadingHTTPServer):
    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.refunds: list[dict[str, Any]] = []
        self.answers: dict[str, tuple[float, dict[str, str], Answer]] = {}
        self.faults: list[Answer] = []  # the next answers to a new key, in place of a refund
        self.lock = threading.Lock()

    def charge(self, charge_id: str) -> dict[str, Any]:
        refunded = sum(refund["amount"] for refund in self.refunds if refund["charge"] == charge_id)
        fixed = {"amount": 100_000, "currency": "usd", "description": "A teapot"}
        return {"id": charge_id, "amount_refunded": refunded, "disputed": "disputed" in charge_id, **fixed}

    def refund(self, key: str, form: dict[str, str]) -> Answer:
        at, first, answer = self.answers.get(key, (0, {}, (0, {})))
        if time.time() - at < KEYS_LAST_SECONDS:
            return answer if first == form else error(400, "idempotency_error", "Other parameters.")
        if unknown := form.keys() - {"charge", "amount", "reason", "metadata[signoff]"}:
            return error(400, "invalid_request_error", f"Unknown parameter: {min(unknown)}")
        answer = self.faults.pop(0) if self.faults else self._pay(form)
        self.answers[key] = (time.time(), form, answer)
        return answer

    def _pay(self, form: dict[str, str]) -> Answer:
        charge, amount = self.charge(form["charge"]), int(form["amount"])
        if amount > charge["amount"] - charge["amount_refunded"]:
            return error(400, "invalid_request_error", "That is more than is left of the charge.")
        made = {"id": f"re_{len(self.refunds) + 1}", "charge": charge["id"], "amount": amount}
        made |= {"status": "succeeded", "metadata": {"signoff": form.get("metadata[signoff]")}}
        self.refunds.append(made)
        return (
            error(500, "api_error", "Something went wrong.") if charge["id"].endswith("500") else (200, made)
        )


class Handler(BaseHTTPRequestHandler):
    server: Payments

    def do_GET(self) -> None:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            status, body = self._answer(dict(parse_qsl(raw.decode())))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_GET

    def _answer(self, form: dict[str, str]) -> Answer:
        payments, url = self.server, urlsplit(self.path)
        if (given := self.headers.get("Authorization", "").removeprefix("Bearer ")) != KEY:
            return error(401, "invalid_request_error", f"Invalid API key: {given}")
        if (self.command, url.path) == ("POST", "/v1/refunds"):
            return payments.refund(self.headers.get("Idempotency-Key") or str(time.time()), form)
        if url.path == "/v1/refunds":
            wanted = dict(parse_qsl(url.query)).get("charge")
            return 200, {"data": [refund for refund in payments.refunds if refund["charge"] == wanted]}
        if url.path.startswith("/v1/charges/ch_") and "missing" not in url.path:
            return 200, payments.charge(url.path.rpartition("/")[2])
        return error(404, "invalid_request_error", "No such charge.")


if __name__ == "__main__":
    with Payments() as running:
        print(f"export PAYMENTS_URL=http://127.0.0.1:{running.server_port} PAYMENTS_KEY={KEY}", flush=True)
        running.serve_forever()
