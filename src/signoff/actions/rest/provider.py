"""Send requests to one provider with its credentials, and redact those from each reply."""

import asyncio
import base64
import re
import ssl
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from time import monotonic
from urllib.parse import quote, quote_plus, urlencode

import httpx

from signoff.actions.http import LOOPBACK, NEVER_SENT, Connections, describe, read_reply
from signoff.actions.rest.settings import ApiSettings, OauthSettings
from signoff.model.errors import ConfigError
from signoff.model.values import Json, JsonObject, Location, coerce_json
from signoff.tls import http_url

_SHORTEST_SECRET = 6  # Redacting a shorter one would also hide parts of amounts and ids.


class NoReply(Exception):
    def __init__(self, cause: str, *, sent: bool) -> None:
        super().__init__(cause)
        self.sent = sent


@dataclass(frozen=True)
class HttpReply:
    status: int
    headers: dict[str, str]
    body: Json


def check_address(address: str, allow_http: bool, at: Location) -> None:
    if (url := http_url(address)) is None or url.userinfo:
        raise ConfigError("must be an https:// URL, with no user or password in it", *at)
    if url.scheme == "http" and url.host not in LOOPBACK and not allow_http:
        raise ConfigError("would send credentials in the clear; use https://, or say `allow_http: true`", *at)


class Provider:
    """A header or parameter value that came from the environment is treated as a secret."""

    def __init__(
        self, settings: ApiSettings, connections: Connections, folder: Path, from_environment: Collection[str]
    ) -> None:
        self._settings, self._connections, self._folder = settings, connections, folder
        self._token: tuple[str, float] = ("", 0)
        given = (*settings.headers.values(), *settings.params.values())
        self._secrets = {secret for secret in from_environment if any(secret in value for value in given)}
        if (auth := settings.auth) and auth.basic:
            self._secrets |= {
                auth.basic.password or auth.basic.username,
                _basic(auth.basic.username, auth.basic.password),
            }
        elif auth:
            self._secrets |= {auth.oauth.client_secret if auth.oauth else auth.bearer or ""}
            self._secrets |= {(auth.oauth and auth.oauth.refresh_token) or ""}

    @cached_property
    def ssl_context(self) -> ssl.SSLContext | None:
        if (tls := self._settings.tls) is None:
            return None
        cert, key, ca = (
            name and self._folder / Path(name).expanduser() for name in (tls.cert, tls.key, tls.ca)
        )
        try:
            context = ssl.create_default_context(cafile=ca) if ca else httpx.create_ssl_context()
            if cert or key:
                # An empty password stops OpenSSL from prompting for one.
                context.load_cert_chain(cert or "", key or None, password="")
        except OSError as error:
            raise ConfigError(
                f"can't be loaded; it takes PEM files, the key unencrypted ({error.strerror})", "tls"
            ) from None
        return context

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None = None
    ) -> HttpReply:
        settings = self._settings
        address = (settings.base_url or "").rstrip("/") + url if url.startswith("/") else url
        address += ("&" if "?" in address else "?") + urlencode(settings.params) if settings.params else ""
        merged = httpx.Headers({"Accept": "application/json", "Accept-Encoding": "identity"})
        for more in (settings.headers, headers):
            merged.update(more)
        had_a_token = self._token[1] > monotonic()
        merged.update(await self._credentials())
        reply = await self._request(method, address, merged, content)
        if reply.status == httpx.codes.UNAUTHORIZED and had_a_token:
            # The token expired early. The provider did nothing, so a retry is safe.
            self.forget_the_token()
            merged.update(await self._credentials())
            reply = await self._request(method, address, merged, content)
        redact = self._redactor()
        return HttpReply(reply.status, redact(reply.headers), redact(reply.body))

    async def _request(
        self, method: str, address: str, headers: httpx.Headers, content: bytes | None
    ) -> HttpReply:
        try:
            client = self._connections.client(keep_alive=method == "GET", ssl_context=self.ssl_context)
            response, body = await read_reply(
                client, method, address, headers, content, self._settings.timeout
            )
        except (httpx.InvalidURL, ConfigError) as error:
            raise NoReply(f"the request could not be made: {type(error).__name__}", sent=False) from None
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise NoReply(self._redactor()(describe(error)), sent=not isinstance(error, NEVER_SENT)) from None
        return HttpReply(response.status_code, dict(response.headers), coerce_json(body, 2))

    async def _credentials(self) -> dict[str, str]:
        auth = self._settings.auth
        if auth is None:
            return {}
        if auth.basic:
            return {"Authorization": f"Basic {_basic(auth.basic.username, auth.basic.password)}"}
        return {"Authorization": f"Bearer {auth.bearer or await self.access_token()}"}

    def forget_the_token(self) -> None:
        self._token = ("", 0)

    async def access_token(self) -> str:
        auth = self._settings.auth
        if auth and auth.oauth and self._token[1] <= monotonic():
            try:
                # This times out before the hook does, because a hook's timeout makes the outcome unclear.
                async with asyncio.timeout(self._settings.timeout.total_seconds() / 2):
                    self._token = await self._new_token(auth.oauth)
            except TimeoutError as error:
                raise NoReply(f"no OAuth token: {describe(error)}", sent=False) from None
            except NoReply as error:
                raise NoReply(f"no OAuth token: {error}", sent=False) from None
            self._secrets.add(self._token[0])
        return self._token[0]

    async def _new_token(self, oauth: OauthSettings) -> tuple[str, float]:
        own = {"client_id", "client_secret"} if oauth.client_auth == "body" else set()
        form = {
            "grant_type": "refresh_token" if oauth.refresh_token else "client_credentials",
            **oauth.model_dump(include={"scope", "audience", "refresh_token", *own}, exclude_none=True),
        }
        headers = httpx.Headers(
            {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        )
        if not own:
            headers["Authorization"] = (
                f"Basic {_basic(quote_plus(oauth.client_id), quote_plus(oauth.client_secret))}"
            )
        reply = await self._request("POST", oauth.token_url, headers, urlencode(form).encode())
        issued: JsonObject = reply.body if isinstance(reply.body, dict) else {}
        token, lasts = issued.get("access_token"), str(issued.get("expires_in", ""))
        if reply.status != httpx.codes.OK or not (isinstance(token, str) and re.fullmatch("[!-~]+", token)):
            raise NoReply(f"its server answered {reply.status}, with no usable token", sent=False)
        return token, monotonic() + 0.9 * (int(lasts) if re.fullmatch("[0-9]{1,9}", lasts) else 300)

    def _redactor(self) -> Callable[[Json], Json]:
        """Providers quote a wrong key in their error, and some echo the whole request."""
        usable = (secret for secret in self._secrets if len(secret) >= _SHORTEST_SECRET)
        spellings = {spelt for one in usable for spelt in (one, quote(one, safe=""), quote_plus(one))}
        pattern = re.compile("|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)")

        def redact(value: Json) -> Json:
            if isinstance(value, dict):
                return {redact(name): redact(item) for name, item in value.items()}
            if isinstance(value, list):
                return list(map(redact, value))
            return pattern.sub("[credential]", value) if isinstance(value, str) else value

        return redact


def _basic(username: str, password: str) -> str:
    return base64.b64encode(f"{username}:{password}".encode()).decode()
