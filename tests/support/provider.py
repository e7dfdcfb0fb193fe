"""A payment provider over real HTTP, whose faults a test scripts order by order."""

import json
import threading
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_" + "c2lnbm9mZi10ZXN0cy1vbmx5LTAxMjM0"


@dataclass
class Order:
    """`script[hook]` holds the next answers, and `always[hook]` comes after those.

    An answer is (status, body); or "drop": commit, then close without a reply; "lose": close without
    committing; "hang": commit, then wait for `release`.
    """

    id: str
    version: int | None = 7
    note: str = ""
    deduplicates: bool = True
    script: dict = field(default_factory=lambda: defaultdict(list))
    always: dict = field(default_factory=dict)
    calls: dict = field(default_factory=lambda: defaultdict(list))
    payments: list = field(default_factory=list)
    release: threading.Event = field(default_factory=threading.Event)

    @property
    def paid(self):
        return [payment["args"]["amount_minor"] for payment in self.payments]

    def payment_for(self, call):
        return next((p for p in self.payments if p["key"] == call["idempotency_key"]), None)

    def inspect(self, call):
        card = {"resource": self.id, "version": self.version, "facts": {"paid_minor": sum(self.paid)}}
        return 200, card | {"summary": f"Refund on {self.id}", "records": [{"note": self.note}]}

    def execute(self, call):
        if self.deduplicates and (payment := self.payment_for(call)):
            return 200, payment
        if call["expected_version"] not in (None, self.version):
            return 412, {"version": self.version}
        self.payments.append({"key": call["idempotency_key"], "args": call["args"]})
        self.version = self.version and self.version + 1
        return 201, self.payments[-1]

    def lookup(self, call):
        payment = self.payment_for(call)
        return 200, {"applied": payment is not None, "result": payment}


class Provider(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.orders, self.lock = {}, threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for order in self.orders.values():
            order.release.set()
        self.shutdown()
        self.server_close()

    def order(self, **settings):
        order = Order(f"order-{uuid.uuid4().hex[:8]}", **settings)
        self.orders[order.id] = order
        return order

    def handle_error(self, request, client_address):
        """A killed worker leaves broken pipes; a fault of ours shows as a failing test."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        call = Webhook(SECRET).verify(
            self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)
        )
        hook, order = self.path.strip("/"), self.server.orders.get(call["args"]["order_id"])
        if order is None:
            return self._reply(404, {})
        with self.server.lock:
            order.calls[hook].append(call | {"headers": dict(self.headers)})
            fault = order.script[hook].pop(0) if order.script[hook] else order.always.get(hook)
            answer = getattr(order, hook)(call) if fault in (None, "drop", "hang") else fault
        if fault == "hang":
            order.release.wait(120)
        return None if fault in ("drop", "lose") else self._reply(*answer)

    def _reply(self, status, body):
        data = b"" if status == 204 else body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        if 300 <= status < 400:
            self.send_header("Location", "/redirected")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
