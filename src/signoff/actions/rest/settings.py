"""The keys of `apis`, and of an action's `rest`."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from signoff.model.errors import ConfigError
from signoff.model.values import Duration
from signoff.policy.spec import Source
from signoff.policy.written import Written

_OURS = {"host", "content-length", "transfer-encoding", "connection", "accept-encoding"}
_FOR_PATHS = ("simple", "label", "matrix", "slashes", "escapedSlashes")


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name) or name.lower() in _OURS:
        raise ValueError(f"{name!r} is not a header that can be set")
    return name


def _one_line(text: str) -> str:
    """The HTTP library would put an invalid header value, which may be a secret, into its error."""
    if not re.fullmatch(r"[ -~]+", text.strip()):
        raise ValueError("must be one line of printable ASCII, and not empty")
    return text.strip()


def _as_text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


HeaderName = Annotated[str, AfterValidator(_header_name)]
HeaderValue = Annotated[
    str, BeforeValidator(_as_text, json_schema_input_type=str | float), AfterValidator(_one_line)
]


class BasicSettings(Written):
    username: str = Field(repr=False)
    password: str = Field("", repr=False)


class OauthSettings(Written):
    token_url: str
    client_id: str
    client_secret: str = Field(repr=False)
    refresh_token: str | None = Field(None, repr=False)
    scope: str | None = None
    audience: str | None = None
    client_auth: Literal["basic", "body"] = "basic"


class AuthSettings(Written):
    bearer: HeaderValue | None = Field(None, repr=False)
    basic: BasicSettings | None = None
    oauth: OauthSettings | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise ConfigError("give one of `bearer`, `basic` and `oauth`")
        return self


class TlsSettings(Written):
    cert: str | None = None
    key: str | None = None
    ca: str | None = None


class ApiSettings(Written):
    """What an API's actions share. An action may say any of it again."""

    base_url: str | None = None
    allow_http: StrictBool = False
    auth: AuthSettings | None = None
    tls: TlsSettings | None = None
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict, repr=False)
    params: dict[str, HeaderValue] = Field(default_factory=dict, repr=False)
    encoding: Literal["json", "form", "text", "none"] = "json"
    idempotency_header: HeaderName | None = None
    keys_last: Duration | None = None
    timeout: Duration = timedelta(seconds=30)
    succeeded: Source | None = None
    failed: Source | None = None
    stale: Source | None = None
    retry_later: Source | None = None


class GetSettings(Written):
    url: str
    query: dict[str, Any] = Field(default_factory=dict)
    for_each: Source | None = None
    optional: StrictBool = False


def _named_gets(given: Any) -> Any:
    named = {"body": given} if isinstance(given, str) else given
    if not isinstance(named, dict):
        return named
    return {name: {"url": get} if isinstance(get, str) else get for name, get in named.items()}


class Reading(Written):
    get: Annotated[
        dict[str, GetSettings],
        Field(min_length=1, max_length=10),
        BeforeValidator(_named_gets, json_schema_input_type=str | dict[str, str | GetSettings]),
    ]
    let: dict[str, Source] = Field(default_factory=dict)


class RefusalSettings(Written):
    when: Source
    message: str


class ChangeSettings(Written):
    field: str
    before: Any = None
    after: Any = None


class InspectSettings(Reading):
    refuse: tuple[RefusalSettings, ...] = ()
    resource: str | None = None
    version: Source | None = None
    facts: dict[str, Any] = Field(default_factory=dict)
    summary: str | None = None
    named_by: Source | None = None
    system: str | None = None
    diff: tuple[ChangeSettings, ...] = ()
    updates: Source | None = None
    records: Any = None
    only: tuple[str, ...] = ()
    reversible: Source | None = None


class LookupSettings(Reading):
    applied: Source
    final: Source | None = None
    result: Any = None


class Style(Written):
    style: Literal[
        "form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject", "json",
        "simple", "label", "matrix", "slashes", "escapedSlashes",
    ]  # fmt: skip
    explode: StrictBool | None = None

    @property
    def explodes(self) -> bool:
        return self.style == "form" if self.explode is None else self.explode


_Styles = dict[
    str,
    Annotated[
        Style,
        BeforeValidator(
            lambda it: {"style": it} if isinstance(it, str) else it, json_schema_input_type=str | Style
        ),
    ],
]


class StyleSettings(Written):
    path: _Styles = Field(default_factory=dict)
    query: _Styles = Field(default_factory=dict)
    body: _Styles = Field(default_factory=dict)

    @model_validator(mode="after")
    def _each_fits_its_place(self) -> Self:
        for place, styles in self:
            for name, one in styles.items():
                if (one.style in _FOR_PATHS) != (place == "path"):
                    raise ConfigError(f"{one.style} is not a style for the {place}", place, name)
        return self


class RestSettings(ApiSettings):
    api: str | None = None
    method: Literal["POST", "PUT", "PATCH", "DELETE"] = "POST"
    url: str
    query: dict[str, Any] = Field(default_factory=dict)
    body: Any = None
    styles: StyleSettings = StyleSettings()
    if_match: StrictBool = False
    needs_no_key: StrictBool = False
    result: Any = None
    inspect: InspectSettings | None = None
    lookup: LookupSettings | None = None

    def over(self, api: ApiSettings) -> Self:
        shared = {name: getattr(api, name) for name in api.model_fields_set - self.model_fields_set}
        again = {name.lower() for name in self.headers}
        headers = {name: value for name, value in api.headers.items() if name.lower() not in again}
        return self.model_copy(
            update=shared | {"headers": headers | self.headers, "params": api.params | self.params}
        )
