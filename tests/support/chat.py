"""Stand-ins for Slack and Feishu, which enforce the limits, tokens and signatures that those document."""

import base64
import hashlib
import json
import os
import queue
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from slack_sdk.signature import SignatureVerifier
from websockets.sync.server import serve

SLACK = {"bot_token": "xoxb-test", "signing_secret": "signing-test", "app_token": "xapp-test"}
FEISHU = {
    "app_id": "cli_test",
    "app_secret": "s",
    "encrypt_key": "encrypt-test",
    "verification_token": "verify-test",
}


def within(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from within(item)


class Chats(ThreadingHTTPServer):
    """`cards` holds each message as it now stands; `faults[account]`, the next answers to posts for it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.cards, self.whispers, self.faults, self.feishu_token = {}, [], {}, "t-1"
        self.shown = []  # every version of every Slack card
        self.unanswered = set()  # accounts whose Feishu posts land, but are answered with an error
        self.sockets, self.acks, self.socket_url = [], queue.Queue(), None

    def slack(self, method, token, body):
        if token != SLACK["app_token" if method == "apps.connections.open" else "bot_token"]:
            return {"ok": False, "error": "invalid_auth"}
        if method == "apps.connections.open":
            return {"ok": True, "url": self.socket_url}
        most = {"section": 3000, "header": 150, "button": 75}
        parts = [part for part in within(body["blocks"]) if part.get("type") in most]
        too_long = any(
            not 0 < len(p["text"]["text"]) <= most[p["type"]] or len(p.get("value", "")) > 2000 for p in parts
        )
        if too_long or len(body["blocks"]) > 50:
            return {"ok": False, "error": "invalid_blocks"}
        if method == "chat.postEphemeral":
            self.whispers.append((body["user"], body["blocks"][0]["text"]["text"]))
            return {"ok": True}
        if method == "chat.postMessage":
            body |= {"ts": uuid.uuid4().hex, "channel": f"D{body['channel']}"}
        elif body["ts"] not in self.cards or not body["channel"].startswith("D"):
            return {"ok": False, "error": "message_not_found"}
        self.cards[body["ts"]] = {"to": body["channel"][1:], "content": body["blocks"]}
        self.shown.append(self.cards[body["ts"]])
        return {"ok": True, "channel": body["channel"], "ts": body["ts"]}

    def feishu(self, method, path, token, body):
        if path.endswith("tenant_access_token/internal"):
            known = body == {name: FEISHU[name] for name in ("app_id", "app_secret")}
            return (
                {"code": 0, "tenant_access_token": self.feishu_token, "expire": 7200}
                if known
                else {"code": 10014}
            )
        if token != self.feishu_token:
            return {"code": 99991663}
        card = json.loads(body["content"])
        if len(body["content"].encode()) > 30_000 or card["config"]["update_multi"] is not True:
            return {"code": 230025}
        if "@example.org" in body["content"]:
            return {"code": 230028}
        key = body["uuid"] if method == "POST" else path.rsplit("/", 1)[1]
        if method == "PATCH" or key not in self.cards:
            self.cards[key] = {"to": body.get("receive_id") or self.cards[key]["to"], "content": card}
        if method == "POST" and self.cards[key]["to"] in self.unanswered:
            return {"code": 2200}
        return {"code": 0, "data": {"message_id": key}}

    def listen_to(self, socket):
        self.sockets.append(socket)
        for message in socket:
            self.acks.put(json.loads(message))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(raw) if raw.startswith(b"{") else {}
        token, chats = self.headers.get("Authorization", "").removeprefix("Bearer "), self.server
        faults = chats.faults.get(body.get("receive_id") or body.get("channel"))
        if faults:
            status, headers, reply = faults.pop(0)
        elif self.path.startswith("/open-apis/"):
            status, headers, reply = 200, {}, chats.feishu(self.command, self.path, token, body)
        else:
            status, headers, reply = 200, {}, chats.slack(self.path.rsplit("/", 1)[1], token, body)
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_PATCH = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def chat_services():
    with Chats() as chats, serve(chats.listen_to, "127.0.0.1", 0, ping_interval=None) as sockets:
        chats.socket_url = f"ws://127.0.0.1:{sockets.socket.getsockname()[1]}/link?ticket=1"
        for server in (chats, sockets):
            threading.Thread(target=server.serve_forever, daemon=True).start()
        yield chats
        chats.shutdown()


def slack_payload(account, button, comment):
    state = {"values": {"comment": {"comment": {"value": comment}}}}
    return {
        "type": "block_actions",
        "user": {"id": account},
        "channel": {"id": f"D{account}"},
        "actions": [button | {"action_ts": f"{time.time():.6f}"}],
        "state": state,
    }


def slack_click(account, button, comment=None, *, secret=SLACK["signing_secret"], age=0):
    body, stamp = (
        urlencode({"payload": json.dumps(slack_payload(account, button, comment))}),
        str(int(time.time()) - age),
    )
    signature = SignatureVerifier(secret).generate_signature(timestamp=stamp, body=body)
    return {"content": body, "headers": {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": signature}}


def feishu_callback(message, *, secret=FEISHU["encrypt_key"], age=0):
    """Always encrypted with the right key; `secret` and `age` are the signature's."""
    iv, pad = os.urandom(16), padding.PKCS7(128).padder()
    cipher = Cipher(
        algorithms.AES(hashlib.sha256(FEISHU["encrypt_key"].encode()).digest()), modes.CBC(iv)
    ).encryptor()
    sealed = cipher.update(pad.update(json.dumps(message).encode()) + pad.finalize()) + cipher.finalize()
    body, stamp = json.dumps({"encrypt": base64.b64encode(iv + sealed).decode()}), str(int(time.time()) - age)
    signature = hashlib.sha256(f"{stamp}nonce{secret}{body}".encode()).hexdigest()
    headers = {
        "X-Lark-Request-Timestamp": stamp,
        "X-Lark-Request-Nonce": "nonce",
        "X-Lark-Signature": signature,
    }
    return {"content": body, "headers": headers}


def feishu_click(account, button, comment=None, **signing):
    event = {
        "operator": {"open_id": account},
        "action": {"value": button["value"], "form_value": {"comment": comment}},
    }
    header = {
        "token": FEISHU["verification_token"],
        "event_type": "card.action.trigger",
        "event_id": os.urandom(8).hex(),
    }
    return feishu_callback({"header": header, "event": event}, **signing)
