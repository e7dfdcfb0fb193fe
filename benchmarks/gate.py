"""A `signoff dev` with a refund, driven through its HTTP API."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from support.stack import Process, total_of

from benchmarks import effects
from benchmarks.client import Http
from signoff.config.files import load_config
from signoff.config.keys import api_signing_key
from signoff.config.places import make_state
from signoff.ledger import tokens
from signoff.ledger.store import Ledger
from signoff.serving import free_port

ALLOWED, ASKED = 4_200, 48_700  # amounts, which pick a rule
Proposal = dict[str, Any]


class Dev:
    def __init__(self, folder: Path, ledger: str | None = None, **more: object) -> None:
        folder.mkdir(exist_ok=True)
        self.folder, self.effects, self.port = folder, folder / "effects", free_port()
        self.effects.touch()
        settings = {
            "policy": "policy.yaml",
            "actions_from": ["benchmarks.refunds"],
            "people": {"lead": {"roles": ["support_lead", "operator"], "email": "lead@example.com"}},
            "services": {"agent": {}},
            **more,
        }
        (folder / "signoff.yaml").write_text(json.dumps(settings | ({"ledger": ledger} if ledger else {})))
        self.write_policy()
        self.ledger_url = load_config(folder / "signoff.yaml").ledger_url(make_state(folder / ".signoff"))
        key = api_signing_key(load_config(folder / "signoff.yaml"), folder / ".signoff")
        with closing(Ledger(self.ledger_url)) as opened:
            opened.prepare("default")
            with opened.writing() as writer:
                self.tokens = {
                    name: tokens.create(writer, key, name) for name in ("lead", *settings["services"])
                }
        self.agent, self.lead, self.url = (
            self.tokens["agent"],
            self.tokens["lead"],
            f"http://127.0.0.1:{self.port}",
        )
        self.process = Process(folder, "dev", "--port", self.port, **{effects.FILE: str(self.effects)})
        self.http = Http(self.port)

    def write_policy(self, *first: dict[str, Any]) -> None:
        rules = [
            *first,
            {"when": "amount_minor <= 5000", "effect": "allow"},
            {"effect": "require_approval", "approver_role": "support_lead", "expires_in": "8h"},
        ]
        (self.folder / "policy.yaml").write_text(json.dumps([{"action": "*"} | rule for rule in rules]))

    def propose(self, name: str, amount: int = ASKED) -> Proposal:
        body = {"action": "refund", "args": {"order_id": name, "amount_minor": amount}, "reason": "Broken"}
        while True:
            proposal: Proposal = self.http("/v1/proposals", self.agent, body, **{"Idempotency-Key": name})
            if proposal["status"] != "received":
                return proposal

    def send_many(self, action: str, amount: int, count: int) -> list[Proposal]:
        def send(name: str) -> Proposal:
            body = {"action": action, "args": {"order_id": name, "amount_minor": amount}, "reason": "Broken"}
            return self.http("/v1/proposals", self.agent, body, **{"Idempotency-Key": name})

        with ThreadPoolExecutor(32) as pool:
            return list(pool.map(send, (f"{action}-{number}" for number in range(count))))

    def metric(self, name: str, **labels: str) -> float:
        with urlopen(f"{self.url}/metrics") as page:
            return total_of(page.read().decode(), name, **labels)

    def approve(self, proposal: Proposal) -> None:
        body = {"decision": "approve", "digest": proposal["digest"]}
        self.http(f"/v1/proposals/{proposal['id']}/decisions", self.lead, body)

    def wait(self, proposal: Proposal) -> None:
        if not proposal["final"]:
            proposal = self.http(f"/v1/proposals/{proposal['id']}?wait=100", self.agent)
        if proposal["status"] != "succeeded":
            raise SystemExit(proposal["explanation"])
