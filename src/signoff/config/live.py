"""Hold the current directory, policy and actions, and reload them when their files change."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from time import monotonic, time

import structlog

from signoff.actions.definition import Definition
from signoff.actions.http import Connections
from signoff.card_layout import Described
from signoff.config.catalog import LoadedActions, action_files, check_webhooks, load_actions
from signoff.config.document import read_file
from signoff.config.files import INBOX, load_config
from signoff.config.keys import state_public_key
from signoff.config.policy_files import FolderContents, load_policy, policy_document, read_policy
from signoff.config.settings import Settings
from signoff.model.directory import Directory, Key, Limits
from signoff.model.errors import SetupError, SignoffError, suggest
from signoff.model.hooks import ReportedOutcome
from signoff.model.kinds import CALLS_UNDER, PLAN, calls_in
from signoff.model.money import Money
from signoff.model.scim import ScimRecord
from signoff.model.state import State
from signoff.model.values import Json, JsonObject
from signoff.policy.expressions import Scope, scope_of
from signoff.policy.rules import Policy
from signoff.policy.shapes import Shape

log = structlog.get_logger()

_FOLLOWED = {"people", "services", "roles", "api_keys", "limits", "policy", "shadow_policy", "scim"}
_FOLLOWED |= {"actions", "actions_from", "apis"}


POLL_SECONDS = 0.5
TRUSTED_SECONDS = 5


class OutOfDate(SetupError):
    """This process can't tell what its policy and directory say now."""


class LiveConfig:
    """A process that never calls `poll` must pass a constant `clock`, or it goes out of date."""

    def __init__(
        self,
        path: Path,
        state: Path | None = None,
        own_key: Key | None = None,
        clock: Callable[[], float] = monotonic,
    ) -> None:
        self._path, self._state, self._own_key = path, state, own_key
        self._clock, self._checked_at = clock, clock()
        config_data = read_file(path)
        self.written_at = path.stat().st_ctime  # of the config that the directory is from
        self.config = self._latest = load_config(path, config_data)
        self.settings = self.config.settings
        self.connections = Connections()
        files = self._action_files()
        self._actions = load_actions(self.config, self.connections, getattr(files, "files", None))
        self._actions_source = self._source_of_the_actions(files)
        check_webhooks(self.config)
        self._scopes = _scopes_of(self._actions)
        try:
            policy_data = read_policy(self.config.policy_path)
        except SetupError as error:
            raise self.config.document.error(("policy",), str(error)) from None
        self.policy = load_policy(
            policy_document(self.config.policy_path, policy_data), self._scopes, self.settings.known_roles
        )
        self._served: Collection[str] = ()
        self._records: Mapping[str, ScimRecord] = {}
        self._building = threading.Lock()
        self.shadow: Policy | None = None
        self._shadow_seen = self._shadow_applied = self._shadow_contents()
        if problem := self._reload_shadow(self._shadow_seen):
            raise SetupError(problem)
        self._seen: tuple[object, ...] = (config_data, policy_data, files)
        self._applied: tuple[object, ...] = self._seen
        self._trusted: tuple[object, ...] = self._seen  # as of `_checked_at`
        self._policy_path = self.config.policy_path  # of the policy in force
        self._broken = (False, False, False)
        self._state_key = self._read_the_state_key()
        self._directory = self.directory_with(self._records)
        self.problems: list[str] = []

    @property
    def is_current(self) -> bool:
        """Whether this process has seen every edit that is older than `TRUSTED_SECONDS`."""
        return self._clock() - self._checked_at <= TRUSTED_SECONDS

    def require_current(self) -> None:
        if not self.is_current:
            raise OutOfDate(
                f"This process has not been able to read its policy and directory for {TRUSTED_SECONDS} s."
            )

    @property
    def directory(self) -> Directory:
        # A worker may start before the API has made its key.
        expected = self._state_key is None and self.settings.signing_key is None
        if expected and (key := self._read_the_state_key()):
            self._state_key = key
            self._build_the_directory()
        return self._directory

    @property
    def latest_settings(self) -> Settings:
        """As last edited. `settings` are those of the start, and most of them need a restart."""
        return self._latest.settings

    @property
    def actions(self) -> Mapping[str, Definition]:
        return self._actions.definitions

    def use_records(self, records: Callable[[], Mapping[str, ScimRecord]]) -> None:
        """Take up what SCIM has sent. It is asked for under the lock, so that an older state never wins."""
        if records() is not self._records:
            with self._building:
                self._directory = self.directory_with(latest := records())
                self._records = latest

    def directory_with(self, records: Mapping[str, ScimRecord]) -> Directory:
        settings = self._latest.settings
        own = [self._state_key] if self._state_key and settings.signing_key is None else []
        return settings.directory(
            (*own, *filter(None, [self._own_key]), *settings.api_keys), records.values()
        )

    def action(self, name: str) -> Definition:
        if name not in self.actions:
            raise SignoffError(
                "unknown_action", f"There is no action {name[:128]!r}{suggest(name, self.actions)}"
            )
        return self.actions[name]

    def limits_of(self, requester: str) -> Limits:
        service, shared = self.directory.services.get(requester), self._latest.settings.limits
        own = service.limits.model_dump(exclude_unset=True) if service and service.limits else None
        return shared.model_copy(update=own) if own else shared

    def queue_of(self, action: str) -> str:
        found = self.actions.get(action)
        return (found and found.options.task_queue) or self.settings.temporal.task_queue

    def queue_for(self, state: State) -> str:
        queues = self.inspecting_queues(state.request.args) if state.kind == "plan" else ()
        return min(queues, default=self.queue_of(state.request.action))

    def inspecting_queues(self, plan: JsonObject) -> set[str]:
        found = (self.actions.get(action) for _, action, _ in calls_in(plan, CALLS_UNDER[PLAN]))
        return {self.queue_of(action.name) for action in found if action and action.inspect}

    def outcome(self, action: str, told: ReportedOutcome, result: Json) -> ReportedOutcome:
        test = self._actions.tests.get(action)
        return test.outcome(told, result) if test else told

    @cached_property
    def money(self) -> dict[str, Money]:
        return {
            name: Money(fields=action.options.money, currency_exponents=action.options.currency_exponents)
            for name, action in self.actions.items()
            if action.options.money
        }

    @cached_property
    def described(self) -> dict[str, Described]:
        return {
            name: Described(
                action.options.description or str(action.args_schema.get("description", "")),
                Shape.of(action.args_schema),
                Shape.of(action.facts_schema or {}),
                action.options.languages,
            )
            for name, action in self.actions.items()
        }

    @property
    def roles(self) -> frozenset[str]:
        return self._latest.settings.known_roles

    @property
    def queues(self) -> list[str]:
        return list(dict.fromkeys([self.settings.temporal.task_queue, *map(self.queue_of, self.actions)]))

    def require_credentials(self, queues: Collection[str], *, inbox: bool = False) -> None:
        self._served = queues
        for action, error in self.config.unset.items():
            if inbox if action == INBOX else self.queue_of(action) in queues:
                raise error

    def poll(self) -> bool:
        """Apply an edit once two polls agree on it. A half-written policy may be valid, but looser."""
        began, policy_path = self._clock(), self._latest.policy_path
        seen = (_contents(self._path, read_file), _contents(policy_path, read_policy), self._action_files())
        settled, self._seen = seen == self._seen, seen
        if is_new := settled and seen != self._applied:
            self._apply(seen)
        # Naming a missing policy file is a broken edit. Losing the current file makes us out of date.
        is_readable = isinstance(seen[0], bytes) and (
            isinstance(seen[1], bytes) or policy_path != self._policy_path
        )
        if is_readable and seen == self._applied and not self._may_have_missed_a_version(seen):
            self._checked_at, self._trusted = began, seen
        return is_new

    def _may_have_missed_a_version(self, seen: tuple[object, ...]) -> bool:
        """A file that broke while this process wasn't looking may have had a good version before that."""
        files = zip(self._broken, seen, self._trusted, strict=True)
        return not self.is_current and any(broken and now != before for broken, now, before in files)

    def _apply(self, seen: tuple[bytes | str, bytes | str, bytes | str]) -> None:
        self._applied = seen
        paths = (self._latest.policy_path, action_files(self._latest))
        # The files reload independently, so that a role can be revoked while the policy is broken.
        problems = [_try_loading(self._load_directory, seen[0]), None, None]
        if (self._latest.policy_path, action_files(self._latest)) != paths:
            self._applied = (seen[0], None, None)
        else:
            is_the_same = self._source_of_the_actions(seen[2]) == self._actions_source
            problems[2] = None if is_the_same else _try_loading(partial(self._load_actions, seen[1]), seen[2])
            if is_the_same or problems[2]:
                problems[1] = _try_loading(self._load_policy, seen[1])
        self._broken = (bool(problems[0]), bool(problems[1]), bool(problems[2]))
        self.problems = [problem for problem in dict.fromkeys(problems) if problem]
        for problem in self.problems:
            log.error("config.refused", problem=problem, kept="the last good version")
        if not self.problems:
            log.info("config.reloaded", policy_version=self.policy.version)

    def _shadow_contents(self) -> tuple[Path, bytes | str] | None:
        name = self._latest.settings.shadow_policy
        return (
            (self._latest.path_of(name), _contents(self._latest.path_of(name), read_policy)) if name else None
        )

    def poll_shadow(self) -> None:
        """The shadow policy is polled separately, so that it can't delay the live policy."""
        seen = self._shadow_contents()
        settled, self._shadow_seen = seen == self._shadow_seen, seen
        if settled and seen != self._shadow_applied:
            self._shadow_applied = seen
            if problem := self._reload_shadow(seen):
                log.error("shadow.refused", problem=problem, kept="the last good version")
            else:
                log.info("shadow.reloaded", policy_version=self.shadow and self.shadow.version)

    def _reload_shadow(self, seen: tuple[Path, bytes | str] | None) -> str | None:
        if seen is None:
            self.shadow = None
            return None
        return _try_loading(partial(self._load_shadow, seen[0]), seen[1])

    def _load_shadow(self, path: Path, data: bytes) -> None:
        self.shadow = load_policy(policy_document(path, data), self._scopes, self.roles)

    def _load_directory(self, data: bytes) -> None:
        self._latest, self.written_at = load_config(self._path, data), time()
        self._build_the_directory()
        edited = {name for name, value in self._latest.settings if getattr(self.settings, name) != value}
        files = {*action_files(self.config), *action_files(self._latest)}
        named = set(self.settings.actions_from) ^ set(self._latest.settings.actions_from)
        if unfollowed := (edited - _FOLLOWED) | {
            each for each in named if self._latest.path_of(each) not in files
        }:
            log.warning("config.needs_restart", settings=sorted(unfollowed))

    def _read_the_state_key(self) -> Key | None:
        """One that the config has retired is lost, and the API is about to replace it."""
        key = self._state and state_public_key(self._state)
        retired = {each.id for each in self.settings.api_keys if each.status != "active"}
        return key if key and key.id not in retired else None

    def _load_policy(self, data: bytes, scopes: Mapping[str, Scope] | None = None) -> None:
        roles = self._latest.settings.known_roles
        if vacant := self.policy.roles - roles:
            log.warning(
                "config.vacant_roles", roles=sorted(vacant), advice="list them in `roles` before a restart"
            )
        document = policy_document(self._latest.policy_path, data)
        self.policy = load_policy(document, self._scopes if scopes is None else scopes, roles | vacant)
        self._policy_path = self._latest.policy_path

    def _action_files(self) -> bytes | str:
        try:
            return FolderContents.of({path: read_file(path) for path in action_files(self._latest)})
        except SetupError as error:
            return str(error)

    def _source_of_the_actions(self, files: bytes | str) -> object:
        return self._latest.settings.actions, self._latest.settings.apis, files

    def _load_actions(self, policy_data: bytes | str, files: bytes) -> None:
        """The actions and the policy must fit each other, so both change or neither does."""
        loaded = load_actions(self._latest, self.connections, getattr(files, "files", None), self._actions)
        unusable = [
            name
            for name, action in loaded.definitions.items()
            if name in self._latest.unset
            and (action.options.task_queue or self.settings.temporal.task_queue) in self._served
        ]
        if isinstance(policy_data, str):
            raise SetupError(policy_data)
        self._load_policy(policy_data, scopes := _scopes_of(loaded))
        # Other processes take this edit, so this one takes the policy too. It drops only what lacks a secret.
        usable = {name: it for name, it in loaded.definitions.items() if name not in unusable}
        self._actions, self._scopes = replace(loaded, definitions=usable), scopes
        self._actions_source = None if unusable else self._source_of_the_actions(files)
        self._shadow_applied = None  # so that it is compiled again too
        for name in ("money", "described"):
            vars(self).pop(name, None)
        if unusable:
            raise self._latest.unset[unusable[0]]

    def _build_the_directory(self) -> None:
        with self._building:
            self._directory = self.directory_with(self._records)


def _scopes_of(actions: LoadedActions) -> dict[str, Scope]:
    return {name: scope_of(it.args_schema, it.facts_schema) for name, it in actions.definitions.items()}


def _try_loading(load: Callable[[bytes], None], contents: bytes | str) -> str | None:
    """Return the problem with a file, or None if it was loaded."""
    if isinstance(contents, str):
        return contents
    try:
        load(contents)
    except SetupError as error:
        return str(error)
    return None


def _contents(path: Path, read: Callable[[Path], bytes]) -> bytes | str:
    """Return the file's bytes, or the error message if it can't be read."""
    try:
        return read(path)
    except SetupError as error:
        return str(error)


@contextmanager
def following(live: LiveConfig) -> Iterator[None]:
    """Poll the files for edits, on threads that nothing else can block."""
    stopping = threading.Event()

    def keep_polling(poll: Callable[[], object]) -> None:
        while not stopping.wait(POLL_SECONDS):
            try:
                poll()
            except Exception:  # The process counts as out of date until a poll succeeds.
                log.exception("config.poll_failed")

    was_current = True

    def log_a_change() -> None:
        nonlocal was_current
        if (is_current := live.is_current) and not was_current:
            log.info("config.current_again")
        elif was_current and not is_current:
            log.error(
                "config.out_of_date", advice="nothing runs here until both files can be read and are valid"
            )
        was_current = is_current

    # Each poll has its own daemon thread, so a slow read delays neither the others nor shutdown.
    for name, poll in (
        ("config", live.poll),
        ("shadow-policy", live.poll_shadow),
        ("config-age", log_a_change),
    ):
        threading.Thread(target=keep_polling, args=(poll,), name=name, daemon=True).start()
    try:
        yield
    finally:
        stopping.set()
