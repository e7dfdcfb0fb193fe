"""Node and npm, run on a copy of the TypeScript client."""

import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.stack import environment

ROOT = Path(__file__).parents[2]
CLIENT = ROOT / "clients" / "typescript"
OLDEST_NODE = (22, 18)  # the first that runs TypeScript files without a flag


def missing_tool():
    if absent := [name for name in ("node", "npm") if not shutil.which(name)]:
        return " and ".join(absent)
    version = subprocess.check_output(["node", "--version"], text=True).strip()
    is_old = tuple(map(int, re.findall(r"\d+", version))) < OLDEST_NODE
    return f"Node 22.18 or later (this is {version})" if is_old else None


def run(*command, cwd, input="", check=True, **env):
    env = environment(npm_config_audit="false", npm_config_fund="false", **env)
    ran = subprocess.run(command, cwd=cwd, input=input, env=env, capture_output=True, text=True, timeout=240)
    assert not (check and ran.returncode), ran.stdout + ran.stderr
    return ran


def evaluate(script, **options):
    return run("node", "--input-type=module", "--eval", script, **options).stdout


@contextmanager
def webhook_receiver():
    """Gives its URL, and the list to which it adds each delivery."""
    deliveries = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            deliveries.append({"body": body, "headers": dict(self.headers)})
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", deliveries
        finally:
            server.shutdown()
