"""A provider that keeps books, and misbehaves as each case says.

It has no versions: a precondition would refuse a second payment, and so hide Signoff's mistake.
"""

import json
import sys
import threading
import time
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from chaos.checker import Effect
from chaos.script import DEDUPLICATING, HOLD, HOOK_TIMEOUT_SECONDS, Case


class Provider(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, cases):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.cases = {case.order: case for case in cases}
        self.books, self.injected, self.calls, self.busy = [], Counter(), Counter(), Counter()
        self.held = {}  # an order's proposal id, and the event that lets its reply go
        self.calm, self.crashes = False, []
        self._paid, self._closed, self._lock = defaultdict(set), set(), threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(
            error := sys.exception(), ConnectionError | json.JSONDecodeError
        ):  # a caller was killed
            self.crashes.append(repr(error))

    def has_paid(self, order):
        return bool(self._paid[order])

    def inspect(self, case, call):
        with self._lock:
            return (500, {}) if self._read_fails(case, "inspect") else (200, {"resource": case.order})

    def lookup(self, case, call):
        key = call["idempotency_key"]
        with self._lock:
            if self._read_fails(case, "lookup"):
                return 500, {}
            if key in self._paid[case.order]:
                return 200, {"applied": True, "result": {"key": key}}
            if case.closes:
                self._closed.add(key)
            return 200, {"applied": False, "final": case.closes}

    def execute(self, case, call):
        with self._lock:
            turn = self._turn(case, "execute")
            fault = case.faults[turn] if turn < len(case.faults) and not self.calm else None
            if fault not in (None, HOLD):
                self.injected[fault] += 1
            if fault == "decline":
                self._closed.add(call["idempotency_key"])
            self.busy[case.order] += 1
        try:
            return self._execute(case, call, fault)
        finally:
            with self._lock:
                self.busy[case.order] -= 1

    def _execute(self, case, call, fault):
        if fault == "500":
            return 500, {}
        if fault == "hang, commit":
            time.sleep(HOOK_TIMEOUT_SECONDS + 1)
        answer = self._commit(case, call)
        if fault == "commit, hang":
            time.sleep(HOOK_TIMEOUT_SECONDS + 1)
        if fault == HOLD:
            self.held[case.order] = (call["proposal_id"], release := threading.Event())
            release.wait(120)
        return {"commit, drop": None, "commit, 500": (500, {})}.get(fault, answer)

    def _commit(self, case, call):
        key = call["idempotency_key"]
        with self._lock:
            if case.action in DEDUPLICATING and key in self._paid[case.order]:
                return 200, {"key": key}
            if key in self._closed:
                return 422, {"error": "declined"}
            self._paid[case.order].add(key)
            self.books.append(Effect(case.order, key, call["args"], time.time()))
            return 201, {"key": key}

    def _read_fails(self, case, hook):
        fails = self._turn(case, hook) < case.read_faults and not self.calm
        if fails:
            self.injected[f"500 from {hook}"] += 1
        return fails

    def _turn(self, case, hook):
        self.calls[case.order, hook] += 1
        return self.calls[case.order, hook] - 1


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        hook = getattr(self.server, self.path.strip("/"))
        order = call["args"]["order_id"]  # one that nobody proposed is paid, for the checker to find
        if answer := hook(self.server.cases.get(order) or Case(order, "denied", "blind"), call):
            body = json.dumps(answer[1]).encode()
            self.send_response(answer[0])
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
