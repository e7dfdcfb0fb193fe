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
    url: str = Field(description="The URL to which Signoff posts each event.")
    secret: str | None = Field(
        None,
        repr=False,
        description="The secret with which Signoff signs each request: `whsec_` and at least 16 random "
        "bytes in base64.",
    )
    reads_as: Name | None = Field(
        None,
        description="Send only the events of proposals that this person or service may read. Without it, "
        "all are sent.",
    )


class MailSettings(Written):
    host: str = Field(description="The SMTP server's host name.")
    port: Annotated[int, Field(ge=1, le=65535)] | None = Field(
        None, description="The server's port. Without it, Signoff uses 587, or 465 if `security` is `tls`."
    )
    sender: Address = Field(description="The address that the mail comes from.")
    security: Literal["starttls", "tls", "none"] = Field(
        "starttls",
        description="How the connection is encrypted: `starttls`, `tls` or `none`. Signoff verifies "
        "certificates.",
    )
    username: str | None = Field(None, description="The name to log in with.")
    password: str | None = Field(None, repr=False, description="The password for `username`.")
    oauth: OauthSettings | None = Field(
        None,
        description="Logs `username` in with XOAUTH2, in place of `password`. It takes the same keys as a "
        "REST API's `oauth`.",
    )
    helo: Annotated[str, Field(pattern=r"^[!-~]{1,255}$")] | None = Field(
        None,
        description="The name that Signoff gives in `EHLO`. Without it, Signoff gives the host of "
        "`public_url`.",
    )

    @model_validator(mode="after")
    def _logs_in_one_way(self) -> Self:
        if self.oauth and (self.password is not None or not self.username):
            raise ConfigError("needs `username`, and can't stand beside `password`", "oauth")
        if self.oauth:
            check_address(self.oauth.token_url, False, ("oauth", "token_url"))
        return self


class SlackSettings(Written):
    bot_token: Secret = Field(
        repr=False, description="The bot's token. The app needs the scope `chat:write`."
    )
    app_token: Secret | None = Field(
        None,
        repr=False,
        description="An app token with `connections:write`, to receive clicks in Socket Mode. Give this or "
        "`signing_secret`.",
    )
    signing_secret: Secret | None = Field(
        None,
        repr=False,
        description="The app's signing secret, to receive clicks over HTTP at `PUBLIC_URL/channels/slack`.",
    )
    api_url: Annotated[str, AfterValidator(_is_safe_url)] = Field(
        "https://slack.com/api/", description="The address of Slack's API."
    )
    updates_per_minute: Annotated[int, Field(strict=True, ge=1)] = Field(
        50, description="The most updates of cards that Signoff sends to Slack in a minute."
    )

    @model_validator(mode="after")
    def _can_hear_clicks(self) -> Self:
        if not (self.app_token or self.signing_secret):
            raise ConfigError("needs `app_token` for Socket Mode, or `signing_secret` for HTTP")
        if find_spec("slack_sdk") is None:
            raise ConfigError("needs a library: install Signoff with its `slack` extra")
        return self


class FeishuSettings(Written):
    app_id: str = Field(description="The app's id.")
    app_secret: Secret = Field(repr=False, description="The app's secret, which workers need to send cards.")
    encrypt_key: Secret = Field(
        repr=False, description="The app's encrypt key, which the API needs to receive clicks."
    )
    verification_token: Secret = Field(
        repr=False, description="The app's verification token, which the API needs to receive clicks."
    )
    api_url: Annotated[str, AfterValidator(_is_safe_url)] = Field(
        "https://open.feishu.cn",
        description="The address of Feishu's API. For Lark, use `https://open.larksuite.com`.",
    )


class OidcSettings(Written):
    issuer: Annotated[str, AfterValidator(_is_safe_url)] = Field(description="The provider's issuer URL.")
    client_id: str = Field(
        description="Signoff's client id at the provider. Register `PUBLIC_URL/signin/callback` as its "
        "redirect URI."
    )
    client_secret: str | None = Field(None, repr=False, description="The client's secret, if it has one.")
    subject_claim: Name = Field(
        "sub",
        description="The claim that Signoff compares with a person's `oidc_subject`, or their `externalId` "
        "in SCIM. For Entra, use `oid`.",
    )
    trust_email: StrictBool = Field(
        False,
        description="Accept an e-mail address that the provider has not marked as verified. Set it only if "
        "nobody can choose their own address there.",
    )


class ScimSettings(Written):
    service: Name = Field(
        description="The service whose token the identity provider uses. Only that service may call "
        "`/scim/v2`."
    )
    roles: Annotated[dict[str, Annotated[tuple[Name, ...], BeforeValidator(as_list)]], _BlankIsEmpty] = Field(
        default_factory=dict, description="For each group's `displayName`, the roles that its members get."
    )


class EncryptionSettings(Written):
    keys: dict[Name, str] = Field(
        repr=False,
        description="The keys, by a name of your choice. Each is 32 random bytes in base64, as from "
        "`openssl rand -base64 32`.",
    )
    use: Name | None = Field(
        None, description="The name of the key that encrypts new payloads. Without it, the keys only decrypt."
    )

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
    address: str | None = Field(
        None,
        description="Temporal's host and port. Without it, Signoff follows Temporal's own environment "
        "variables and profile, or else uses `127.0.0.1:7233`. `signoff dev` ignores it and "
        "runs its own server.",
    )
    namespace: str | None = Field(
        None,
        description="Temporal's namespace. Without it, Signoff follows Temporal's own environment "
        "variables and profile, or else uses `default`.",
    )
    task_queue: Name = Field(
        "signoff", description="The main task queue. Deployments that share a namespace each need their own."
    )
    binary: str | None = Field(
        None, description="The path of the `temporal` program that `signoff dev` runs."
    )
    encryption: EncryptionSettings | None = Field(
        None, description="Encrypts the payloads and failure messages in Temporal's history."
    )


class Settings(Frozen):
    policy: str = Field(description="The path of the policy, which is a file or a folder.")
    shadow_policy: str | None = Field(
        None,
        description="The path of a candidate policy. Signoff records what it would decide, but never acts "
        "on that.",
    )
    deployment: Name = Field(
        "default",
        description="The name of this installation, which is part of every proposal id and signature. Give "
        "each installation its own before first use, because a ledger refuses another name "
        "later.",
    )
    people: Annotated[dict[Name, Annotated[Person, _BlankIsEmpty]], _BlankIsEmpty] = Field(
        default_factory=dict, description="The people who may propose, approve or operate, by name."
    )
    services: Annotated[dict[Name, Annotated[ServiceAccount, _BlankIsEmpty]], _BlankIsEmpty] = Field(
        default_factory=dict,
        description="The agents and other programs that may propose, by name. A service can never approve.",
    )
    roles: tuple[Name, ...] = Field(
        (), description="Roles that the policy may name although nobody holds them at present."
    )
    actions_from: tuple[str, ...] = Field(
        (), description="The Python modules, and the YAML or JSON files, that declare actions."
    )
    actions: Annotated[dict[ActionName, ActionSettings], _BlankIsEmpty] = Field(
        default_factory=dict, description="The actions that are declared in this file, by name."
    )
    apis: Annotated[dict[Name, ApiSettings], _BlankIsEmpty] = Field(
        default_factory=dict,
        description="The REST APIs that `rest` actions call, by name, with their addresses and credentials.",
    )
    webhooks: Annotated[dict[Name, WebhookSettings], _BlankIsEmpty] = Field(
        default_factory=dict,
        description="The receivers to which Signoff posts the events of proposals, by name.",
    )
    brokers: Annotated[dict[Name, BrokerSettings], _BlankIsEmpty] = Field(
        default_factory=dict,
        description="The NATS, RabbitMQ or Kafka brokers that carry proposals and events, by name.",
    )
    public_url: Annotated[str, AfterValidator(_is_origin)] | None = Field(
        None,
        description="The address at which people reach the inbox, such as `https://signoff.example.com`. "
        "`mail`, `slack`, `feishu` and `oidc` need it.",
    )
    oidc: OidcSettings | None = Field(
        None, description="Lets people sign in to the inbox through an OpenID Connect provider."
    )
    scim: ScimSettings | None = Field(None, description="Lets your identity provider add and remove people.")
    mail: MailSettings | None = Field(None, description="Sends people mail through an SMTP server.")
    slack: SlackSettings | None = Field(
        None, description="Sends approvers their cards in Slack. It needs the `slack` extra."
    )
    feishu: FeishuSettings | None = Field(None, description="Sends approvers their cards in Feishu or Lark.")
    notify: dict[Name, tuple[ChannelName, ...]] = Field(
        default_factory=dict,
        description="For each role, the channels on which its holders are told: any of `mail`, `slack` and "
        "`feishu`. Without it, a person is told on every channel that can reach them.",
    )
    ledger: str | None = Field(
        None,
        repr=False,
        description="The database, as `postgresql://...` or `sqlite:///PATH`. Without it, Signoff uses "
        "SQLite in the state folder.",
    )
    temporal: TemporalSettings = Field(
        TemporalSettings(), description="How Signoff reaches and uses Temporal."
    )
    signing_key: str | None = Field(
        None,
        description="The path of the API's private key, from `signoff key create`. Without it, the API "
        "makes a key in the state folder.",
    )
    sign_old_tokens: bool = Field(
        True,
        description="Whether the API signs the first release's tokens at its first start after the upgrade. "
        "Turn it off once that is done, or if you have no such tokens.",
    )
    api_keys: tuple[Key, ...] = Field(
        (), description="The API's public keys, with which workers verify what the API has signed."
    )
    metrics_token: Secret | None = Field(
        None,
        repr=False,
        description="A bearer token that `/metrics` requires. Without it, `/metrics` needs no token.",
    )
    limits: Limits = Field(
        Limits(), description="How much each sender may send. A service may have limits of its own."
    )
    max_revisions: Annotated[int, Field(ge=0, le=100)] = Field(
        3,
        description="How often a proposal may be revised, from 0 to 100. Revisions of its revisions count "
        "too.",
    )
    cool_down: Annotated[Duration, BeforeValidator(_off_is_zero)] = Field(
        timedelta(minutes=10),
        description="For this long after a rejection, Signoff denies the same action with the same "
        "arguments. `off` disables that.",
    )
    summary_every: Duration = Field(
        timedelta(minutes=15),
        description="The shortest time between two summaries to a person who is past their `daily_budget`.",
    )
    sweep_every: Annotated[Duration, Field(ge=timedelta(seconds=1))] = Field(
        timedelta(seconds=30),
        description="How often Signoff restarts missing workflows and applies changes of the directory to "
        "pending proposals. It must be at least `1s`.",
    )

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
