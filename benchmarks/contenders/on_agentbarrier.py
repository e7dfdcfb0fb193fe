"""AgentBarrier on SQLite: the caller runs in process, and is approved over its HTTP API."""

import hashlib
import json
import secrets
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from agentbarrier.errors import ApprovalRequired
from agentbarrier.runtime import PolicyEffect, PolicyRule, RuntimeBarrier, RuntimePolicy, SQLiteRuntimeStore
from support import until

from benchmarks.client import Http
from benchmarks.contenders import Contender
from benchmarks.effects import pay
from signoff.serving import free_port


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@asynccontextmanager
async def running(folder: Path, database: str) -> AsyncIterator[Contender]:
    token, port, file = secrets.token_hex(16), free_port(), folder / "barrier.db"
    lead = {"subject": "lead", "token_sha256": hashlib.sha256(token.encode()).hexdigest()}
    (folder / "auth.json").write_text(
        json.dumps({"version": "1", "tokens": [lead | {"scopes": ["actions:decide"]}]})
    )
    policy = RuntimePolicy(
        "1", (PolicyRule("ask", PolicyEffect.REQUIRE_APPROVAL, approval_ttl_seconds=8 * 3600),)
    )
    http = Http(port)

    def propose(name: str) -> tuple[str, str]:
        try:
            refund(name)
        except ApprovalRequired as waiting:
            return name, waiting.action.action_id
        raise SystemExit("It ran with no approval.")

    def approve(waiting: tuple[str, str]) -> None:
        http(f"/v1/actions/{waiting[1]}/approve", token, {})
        refund(waiting[0])

    command = [
        sys.executable,
        "-m",
        "agentbarrier",
        "api",
        "--db",
        file,
        "--auth-config",
        folder / "auth.json",
    ]
    with SQLiteRuntimeStore(file) as store, (folder / "api.log").open("w") as log:
        refund = RuntimeBarrier(policy=policy, store=store).protect(
            pay, tool_name="refund", idempotency_key="name"
        )
        allowing = RuntimePolicy("1", (PolicyRule("allow", PolicyEffect.ALLOW),))
        allowed = RuntimeBarrier(policy=allowing, store=store).protect(
            pay, tool_name="allowed_refund", idempotency_key="name"
        )
        with subprocess.Popen([*command, "--port", str(port)], stdout=log, stderr=log) as api:  # noqa: ASYNC220
            try:
                until(lambda: _listens(port))
                yield Contender(propose, approve, guarded=allowed)
            finally:
                api.terminate()
