"""An HTTP server that keeps each request, and answers as a test tells it to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


class Echo(BaseHTTPRequestHandler):
    """It answers from `replies`, by method and path; else with the request, credentials and all."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        request = {"line": f"{self.command} {self.path}", "headers": dict(self.headers), "body": body}
        self.server.requests.append(request)
        status, answer, headers = (self.server.replies.get(request["line"]) or [(200, request, {})]).pop(0)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if status != 204:
            self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def echoing():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Echo)
    server.requests, server.replies, server.url = [], {}, f"http://127.0.0.1:{server.server_port}"
    with running(server):
        yield server
