"""Call an action's hooks over HTTP, signed by the Standard Webhooks scheme."""

import asyncio
import json
import secrets
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.cookiejar import Cookie, CookieJar

import httpx
from standardwebhooks import Webhook

from signoff import tracing
from signoff.actions.definition import Outage
from signoff.model.hooks import Call, Ending, Reply
from signoff.model.values import MAX_BYTES, Json, canonical, coerce_json, coerce_result
from signoff.tls import default_ssl_context

NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
LOOPBACK = ("127.0.0.1", "localhost", "::1")
_UNCLEAR_REFUSALS = {408, 409, 425, 429}
_LONGEST_REPLY_BYTES = 4 * MAX_BYTES


class _NoCookies(CookieJar):
    """Actions share the HTTP clients, so a provider's cookie must not reach another action's call."""

    def set_cookie(self, cookie: Cookie) -> None:
        pass


class Connections:
    """The HTTP clients that all hooks of a process share."""

    def __init__(self) -> None:
        self._clients: dict[tuple[bool, ssl.SSLContext | None], httpx.AsyncClient] = {}

    @property
    def for_reads(self) -> httpx.AsyncClient:
        return self.client(keep_alive=True)

    def client(self, *, keep_alive: bool, ssl_context: ssl.SSLContext | None = None) -> httpx.AsyncClient:
        """Effects don't use keep-alive: on a connection that has just closed, the outcome is unclear."""
        if (keep_alive, ssl_context) not in self._clients:
            self._clients[keep_alive, ssl_context] = httpx.AsyncClient(
                limits=httpx.Limits(
                    max_connections=None, max_keepalive_connections=20 * keep_alive, keepalive_expiry=2
                ),
                mounts={"all://127.0.0.1": None, "all://localhost": None},
                verify=ssl_context or default_ssl_context(),
                cookies=_NoCookies(),
            )
        return self._clients[keep_alive, ssl_context]

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()


async def read_reply(
    client: httpx.AsyncClient,
    method: str,
    url: str,
    headers: Mapping[str, str],
    content: bytes | None,
    within: timedelta,
) -> tuple[httpx.Response, Json]:
    # The connect timeout is shorter, so that an unreachable provider differs from a slow one.
    timeout = httpx.Timeout(None, connect=min(within.total_seconds() / 3, 5))
    body, headers = bytearray(), httpx.Headers(headers)
    headers.update(tracing.headers())
    async with client.stream(method, url, content=content, headers=headers, timeout=timeout) as response:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > _LONGEST_REPLY_BYTES:
                break
    return response, _json_or_text(bytes(body))


@dataclass(frozen=True)
class HttpHooks:
    connections: Connections
    secret: str | None
    timeout: timedelta

    async def inspect(self, url: str, call: Call) -> Json:
        status, body = await self._read("inspect", url, call)
        return {"refuse": "its target was not found"} if status == 404 else _only_ok("inspect", status, body)

    async def lookup(self, url: str, call: Call) -> Json:
        return _only_ok("lookup", *await self._read("lookup", url, call))

    async def execute(self, url: str, call: Call) -> Reply:
        try:
            async with asyncio.timeout(self.timeout.total_seconds()):
                status, body = await self._post(
                    self.connections.client(keep_alive=False), url, call, call.proposal_id
                )
        except (httpx.HTTPError, TimeoutError) as error:
            ending = Ending.NOT_SENT if isinstance(error, NEVER_SENT) else Ending.UNCLEAR
            return Reply(ending=ending, cause=describe(error))
        return Reply(
            ending=_ending(status), cause=f"the provider answered {status}", result=coerce_result(body)
        )

    async def _read(self, hook: str, url: str, call: Call) -> tuple[int, Json]:
        # The id is random so that the receiver can't answer from a cache.
        message_id = f"{call.proposal_id}_{hook}_{secrets.token_hex(8)}"
        try:
            return await self._post(self.connections.for_reads, url, call, message_id)
        except httpx.HTTPError as error:
            raise Outage(f"{hook} failed: {describe(error)}") from None

    async def _post(
        self, client: httpx.AsyncClient, url: str, call: Call, message_id: str
    ) -> tuple[int, Json]:
        content = canonical(call.model_dump(mode="json"))
        headers = webhook_headers(message_id, content, self.secret) | {
            "Content-Type": "application/json",
            "Accept-Encoding": "identity",
            "Idempotency-Key": call.idempotency_key,
        }
        response, body = await read_reply(client, "POST", url, headers, content, self.timeout)
        return response.status_code, body


def webhook_headers(message_id: str, content: bytes, secret: str | None) -> dict[str, str]:
    now = datetime.now(UTC).replace(microsecond=0)
    headers = {"webhook-id": message_id, "webhook-timestamp": str(int(now.timestamp()))}
    return headers | ({"webhook-signature": Webhook(secret).sign(message_id, now, content)} if secret else {})


def _ending(status: int) -> Ending:
    if status in (200, 201, 204):
        return Ending.SUCCEEDED
    if status == 412:
        return Ending.STALE
    return Ending.FAILED if 400 <= status < 500 and status not in _UNCLEAR_REFUSALS else Ending.UNCLEAR


def _only_ok(hook: str, status: int, body: Json) -> Json:
    if status != 200:
        raise Outage(f"{hook} answered {status}")
    return body


def _json_or_text(body: bytes) -> Json:
    try:
        return json.loads(body) if body else None
    except (ValueError, RecursionError):
        return body.decode(errors="replace")


def describe(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return str(coerce_json(f"{type(error).__name__}: {error}"))
