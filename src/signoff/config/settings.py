"""The keys of `signoff.yaml`."""

import re
from collections.abc import Collection
from datetime import timedelta
from importlib.util import find_spec
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from signoff.actions.definition import ActionName, Options
from signoff.actions.rest.provider import check_address
from signoff.actions.rest.settings import ApiSettings, OauthSettings, RestSettings
from signoff.config.brokers import BrokerSettings
from signoff.model.directory import (
    AUDITOR,
    OPERATOR,
    SYSTEM,
    Address,
    ChannelName,
    Directory,
    Key,
    Limits,
    Name,
    Person,
    ServiceAccount,
)
from signoff.model.errors import ConfigError, suggest
from signoff.model.scim import ScimRecord, people_in, reused_in
from signoff.model.values import Duration, Frozen, JsonObject, Location
from signoff.policy.written import Written, as_list


def _secret(text: str) -> str:
    """An empty secret would let anybody sign, and an invalid one would be quoted in a library's error."""
    if not re.fullmatch(r"[!-~]+", text.strip()):
        raise ValueError("must be one word of printable ASCII")
    return text.strip()


Secret = Annotated[str, AfterValidator(_secret)]
_BlankIsEmpty = BeforeValidator(lambda given: {} if given is None else given)


def _off_is_zero(given: object) -> object:
    return timedelta(0) if given in ("off", "0s", 0) else given


def _is_safe_url(url: str) -> str:
    if not re.fullmatch(r"(https://[^/\s?#@]+|http://(127\.0\.0\.1|localhost)(:\d+)?)(/[^\s?#]*)?", url):
        raise ValueError("must be an https:// URL, or http:// on loopback")
    return url


def _is_origin(url: str) -> str:
    if not re.fullmatch(r"https?://[^/\s?#@]+/?", url):
        raise ValueError("must be a URL with no path, such as https://signoff.example.com")
    return url.rstrip("/")


class HttpSettings(Written):
    inspect: str | None = None
    execute: str | None = None
    lookup: str | None = None
    secret: str | None = Field(None, repr=False)
    timeout: Duration = timedelta(seconds=30)


class ActionSettings(Options, Written):
    args: JsonObject
    facts: JsonObject | None = None
    http: HttpSettings = HttpSettings()
    rest: RestSettings | None = None

    @model_validator(mode="after")
    def _has_one_kind_of_hooks(self) -> Self:
        if self.rest and "http" in self.model_fields_set:
            raise ConfigError("can't stand beside `http`", "rest")
        return self


class ActionsFile(Frozen):
    """What `actions_from` finds in a YAML or JSON file."""

    actions: dict[ActionName, ActionSettings]


class WebhookSettings(Written):
    url: str
    secret: str | None = Field(None, repr=False)
    reads_as: Name | None = None


class MailSettings(Written):
    host: str
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    sender: Address
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: str | None = None
    password: str | None = Field(None, repr=False)
    oauth: OauthSettings | None = None
    helo: Annotated[str, Field(pattern=r"^[!-~]{1,255}$")] | None = None

    @model_validator(mode="after")
    def _logs_in_one_way(self) -> Self:
        if self.oauth and (self.password is not None or not self.username):
            raise ConfigError("needs `username`, and can't stand beside `password`", "oauth")
        if self.oauth:
            check_address(self.oauth.token_url, False, ("oauth", "token_url"))
        return self


class SlackSettings(Written):
    bot_token: Secret = Field(repr=False)
    app_token: Secret | None = Field(None, repr=False)
    signing_secret: Secret | None = Field(None, repr=False)
    api_url: Annotated[str, AfterValidator(_is_safe_url)] = "https://slack.com/api/"
    updates_per_minute: Annotated[int, Field(strict=True, ge=1)] = 50

    @model_validator(mode="after")
    def _can_hear_clicks(self) -> Self:
        if not (self.app_token or self.signing_secret):
            raise ConfigError("needs `app_token` for Socket Mode, or `signing_secret` for HTTP")
        if find_spec("slack_sdk") is None:
            raise ConfigError("needs a library: install Signoff with its `slack` extra")
        return self


class FeishuSettings(Written):
    app_id: str
    app_secret: Secret = Field(repr=False)
    encrypt_key: Secret = Field(repr=False)
    verification_token: Secret = Field(repr=False)
    api_url: Annotated[str, AfterValidator(_is_safe_url)] = "https://open.feishu.cn"


class OidcSettings(Written):
    issuer: Annotated[str, AfterValidator(_is_safe_url)]
    client_id: str
    client_secret: str | None = Field(None, repr=False)
    subject_claim: Name = "sub"
    trust_email: StrictBool = False


class ScimSettings(Written):
    service: Name
    roles: Annotated[dict[str, Annotated[tuple[Name, ...], BeforeValidator(as_list)]], _BlankIsEmpty] = Field(
        default_factory=dict
    )


class EncryptionSettings(Written):
    keys: dict[Name, str] = Field(repr=False)
    use: Name | None = None

    @model_validator(mode="after")
    def _can_be_used(self) -> Self:
        for name, key in self.keys.items():
            if not re.fullmatch(r"[A-Za-z0-9+/]{43}=", key.strip()):
                raise ConfigError(
                    "must be 32 random bytes in base64, as from `openssl rand -base64 32`", "keys", name
                )
        if self.use is not None and self.use not in self.keys:
            raise ConfigError(f"is not among `keys`{suggest(self.use, self.keys)}", "use")
        return self


class TemporalSettings(Frozen):
    address: str | None = None
    namespace: str | None = None
    task_queue: Name = "signoff"
    binary: str | None = None
    encryption: EncryptionSettings | None = None


class Settings(Frozen):
    policy: str
    shadow_policy: str | None = None
    deployment: Name = "default"
    people: Annotated[dict[Name, Annotated[Person, _BlankIsEmpty]], _BlankIsEmpty] = Field(
        default_factory=dict
    )
    services: Annotated[dict[Name, Annotated[ServiceAccount, _BlankIsEmpty]], _BlankIsEmpty] = Field(
        default_factory=dict
    )
    roles: tuple[Name, ...] = ()
    actions_from: tuple[str, ...] = ()
    actions: Annotated[dict[ActionName, ActionSettings], _BlankIsEmpty] = Field(default_factory=dict)
    apis: Annotated[dict[Name, ApiSettings], _BlankIsEmpty] = Field(default_factory=dict)
    webhooks: Annotated[dict[Name, WebhookSettings], _BlankIsEmpty] = Field(default_factory=dict)
    brokers: Annotated[dict[Name, BrokerSettings], _BlankIsEmpty] = Field(default_factory=dict)
    public_url: Annotated[str, AfterValidator(_is_origin)] | None = None
    oidc: OidcSettings | None = None
    scim: ScimSettings | None = None
    mail: MailSettings | None = None
    slack: SlackSettings | None = None
    feishu: FeishuSettings | None = None
    notify: dict[Name, tuple[ChannelName, ...]] = Field(default_factory=dict)
    ledger: str | None = Field(None, repr=False)
    temporal: TemporalSettings = TemporalSettings()
    signing_key: str | None = None
    sign_old_tokens: bool = True
    api_keys: tuple[Key, ...] = ()
    metrics_token: Secret | None = Field(None, repr=False)
    limits: Limits = Limits()
    max_revisions: Annotated[int, Field(ge=0, le=100)] = 3
    cool_down: Annotated[Duration, BeforeValidator(_off_is_zero)] = timedelta(minutes=10)
    summary_every: Duration = timedelta(minutes=15)
    sweep_every: Annotated[Duration, Field(ge=timedelta(seconds=1))] = timedelta(seconds=30)

    @model_validator(mode="after")
    def _each_name_and_key_is_one_identity(self) -> Self:
        for name in self.services.keys() & self.people.keys():
            raise ConfigError("is also the name of a person", "services", name)
        keys: list[tuple[Location, tuple[Key, ...]]] = [(("api_keys",), self.api_keys)]
        sections: dict[str, dict[str, Any]] = {"people": self.people, "services": self.services}
        for section, members in sections.items():
            if SYSTEM in members:
                raise ConfigError("this name is kept for Signoff itself", section, SYSTEM)
            keys += [((section, name, "keys"), member.keys) for name, member in members.items()]
        seen = set()
        for at, owned in keys:
            for index, key in enumerate(owned):
                if key.id in seen:
                    raise ConfigError("this key is listed twice; each identity needs its own", *at, index)
                seen.add(key.id)
        return self

    @model_validator(mode="after")
    def _people_can_be_reached(self) -> Self:
        for key in ("mail", "slack", "feishu", "oidc"):
            if getattr(self, key) and self.public_url is None:
                raise ConfigError("needs `public_url`, the address at which people reach the inbox", key)
        for channel in ("slack", "feishu"):
            owners: dict[str | None, str] = {}
            for name, person in self.people.items():
                if (account := person.account_on(channel)) and owners.setdefault(account, name) != name:
                    raise ConfigError(
                        f"is also {owners[account]}'s; one account is one person", "people", name, channel
                    )
        for role in self.notify.keys() - self.known_roles:
            raise ConfigError(f"unknown role{suggest(role, self.known_roles)}", "notify", role)
        return self

    def chosen_channels(self, person: Person, usable: set[str]) -> set[str]:
        """Return the person's own choice, or else their roles' channels, or else all that can reach them."""
        by_role = [self.notify[role] for role in person.roles if role in self.notify]
        if person.notify is None and not by_role:
            return usable
        return usable & (set(person.notify) if person.notify is not None else set[str]().union(*by_role))

    @property
    def known_roles(self) -> frozenset[str]:
        held = (role for person in self.people.values() for role in person.roles)
        mapped = (role for roles in self.scim.roles.values() for role in roles) if self.scim else ()
        return frozenset({OPERATOR, AUDITOR, *self.roles, *held, *mapped})

    def directory(self, api_keys: tuple[Key, ...], records: Collection[ScimRecord] = ()) -> Directory:
        """The config's entry goes before SCIM's of the same name, but only while that user is active."""
        if not (self.scim and records):
            return Directory(self.people, self.services, api_keys)
        people = people_in(records, self.scim.roles) | self.people
        left = [each for each in records if each.left_at and each.name not in self.services]
        for name in (*self.services, *(each.name for each in left if not each.is_active)):
            people.pop(name, None)
        left_at = {each.name: each.left_at for each in left if each.left_at}
        return Directory(people, self.services, api_keys, left_at, reused_in(records))
