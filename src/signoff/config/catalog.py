"""Build the actions that a config declares or imports."""

import base64
import importlib
import sys
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from signoff.actions.definition import Definition, Options
from signoff.actions.http import LOOPBACK, Connections, HttpHooks
from signoff.actions.python import Action
from signoff.actions.rest.declared import check_connection, with_hooks
from signoff.actions.rest.provider import Provider
from signoff.actions.rest.settings import RestSettings
from signoff.actions.schemas import Normaliser, by_schema
from signoff.config.document import Document, read_file
from signoff.config.files import CHANNELS, Config
from signoff.config.settings import ActionSettings, ActionsFile, Settings
from signoff.model.errors import ConfigError, SetupError, suggest
from signoff.model.kinds import BUILT_IN
from signoff.model.values import JsonObject
from signoff.policy.results import FailureTest
from signoff.tls import http_url

_FILES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class LoadedActions:
    definitions: Mapping[str, Definition] = field(default_factory=dict)
    tests: Mapping[str, FailureTest] = field(default_factory=dict)
    imported: tuple[Definition, ...] = ()
    declared: Mapping[str, object] = field(default_factory=dict)  # all that each of the others was made from


def action_files(config: Config) -> list[Path]:
    return [config.path_of(each) for each in config.settings.actions_from if each.lower().endswith(_FILES)]


def load_actions(
    config: Config,
    connections: Connections,
    files: Mapping[Path, bytes] | None = None,
    earlier: LoadedActions | None = None,
) -> LoadedActions:
    """A reload imports nothing, and keeps each unchanged action, which may hold an OAuth token."""
    imported: list[Definition] = []
    declared: dict[str, object] = {}
    found: dict[str, Definition] = {}
    tests: dict[str, FailureTest] = {}
    seen: set[Action] = set()

    def add(definition: Definition) -> None:
        if definition.name in found:
            raise ConfigError(f"the action {definition.name!r} is defined twice")
        if definition.name.startswith(BUILT_IN):
            raise ConfigError(f"names that start with {BUILT_IN!r} are kept for Signoff itself")
        found[definition.name] = definition
        if source := definition.options.failed_when:
            tests[definition.name] = FailureTest.of(source)

    def declare(document: Document, actions: Mapping[str, ActionSettings]) -> None:
        for name, given in actions.items():
            declared[name] = (given, given.rest and config.settings.apis.get(given.rest.api or ""))
            if earlier and earlier.declared.get(name) == declared[name]:
                definition = earlier.definitions[name]
            else:
                definition = _declared(document, name, given, connections, name in config.unset)
                if given.rest:
                    definition = _over_rest(config, document, definition, given.rest, connections)
            with document.locating(Settings, "actions", name):
                add(definition)

    for definition in earlier.imported if earlier else ():
        add(definition)
    declare(config.document, config.settings.actions)
    for index, source in enumerate(config.settings.actions_from):
        with config.document.locating(Settings, "actions_from", index):
            if source.lower().endswith(_FILES):
                declare(*_listed(path := config.path_of(source), files[path] if files else None))
                continue
            for action, definition in () if earlier else _imported(config, source):
                if action not in seen:
                    seen.add(action)
                    add(definition)
                    imported.append(definition)
    return LoadedActions(found, tests, earlier.imported if earlier else tuple(imported), declared)


def _listed(path: Path, data: bytes | None) -> tuple[Document, Mapping[str, ActionSettings]]:
    """Read a file of actions. It may come from a third party's schemas, so ${NAME} is not expanded."""
    try:
        data = read_file(path) if data is None else data
    except SetupError as error:
        raise ConfigError(str(error)) from None
    document = Document(path, data)
    if not isinstance(document.value, dict):
        raise document.error((), "must be a mapping with `actions:`")
    with document.locating(ActionsFile):
        return document, ActionsFile.model_validate(document.value).actions


def _imported(config: Config, module: str) -> Iterator[tuple[Action, Definition]]:
    folder = str(config.path_of(".").resolve())
    if folder not in sys.path and not module.startswith("signoff."):
        sys.path.insert(0, folder)
    if module.endswith(".py") and Path(folder, module).is_file():
        raise ConfigError(f"name the module, not its file: {module.removesuffix('.py').replace('/', '.')}")
    try:
        loaded = importlib.import_module(module)
        members = vars(loaded).values()
        actions = [(member, member._definition()) for member in members if isinstance(member, Action)]
    except Exception as error:  # Importing the user's module may raise anything.
        theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        where = f" ({theirs[-1].filename}:{theirs[-1].lineno})" if theirs else ""
        raise ConfigError(f"can't load {module!r}: {type(error).__name__}: {error}{where}") from None
    stem = Path(folder, *module.split("."))
    found_at = Path(getattr(loaded, "__file__", None) or folder).resolve()
    own = [
        path.resolve() for path in (stem.with_name(f"{stem.name}.py"), stem / "__init__.py") if path.is_file()
    ]
    if actions and own and found_at not in own:
        raise ConfigError(f"{module!r} is already imported from {found_at}; give one of the two another name")
    if not actions:
        advice = "mark a function with @signoff.action, or rename your module if that is not its file"
        raise ConfigError(
            f"{module!r} ({getattr(loaded, '__file__', 'built in')}) defines no action; {advice}"
        )
    yield from actions


def _declared(
    document: Document, name: str, given: ActionSettings, connections: Connections, lacks_variables: bool
) -> Definition:
    def normaliser(key: str, schema: JsonObject | None) -> Normaliser:
        with document.locating(Settings, "actions", name, key):
            return dict if schema is None else by_schema(schema, key)

    http = given.http
    if not lacks_variables:
        with document.locating(Settings, "actions", name, "http"):
            _check_targets(http.model_dump(exclude={"secret", "timeout"}, exclude_none=True), http.secret)
    hooks = HttpHooks(connections, http.secret, http.timeout)
    with document.locating(Settings, "actions", name):
        return Definition(
            name=name,
            options=Options.model_validate(given.model_dump(include=set(Options.model_fields))),
            timeout=http.timeout,
            args_schema=given.args,
            facts_schema=given.facts,
            normalise_args=normaliser("args", given.args),
            normalise_facts=normaliser("facts", given.facts),
            inspect=partial(hooks.inspect, http.inspect) if http.inspect else None,
            execute=partial(hooks.execute, http.execute) if http.execute else None,
            lookup=partial(hooks.lookup, http.lookup) if http.lookup else None,
        )


def _over_rest(
    config: Config, document: Document, bare: Definition, own: RestSettings, connections: Connections
) -> Definition:
    apis, at = config.settings.apis, ("actions", bare.name, "rest")
    if own.api is not None and own.api not in apis:
        raise document.error((*at, "api"), f"is not among the config's `apis`{suggest(own.api, apis)}")
    settings = own.over(apis[own.api]) if own.api else own
    if own.api and own.api in config.unset_apis:
        config.unset.setdefault(bare.name, config.unset_apis[own.api])
    provider = Provider(settings, connections, config.path_of("."), config.from_environment)
    try:
        made = with_hooks(bare, settings, provider)
        if bare.name not in config.unset:
            check_connection(settings, provider)
    except ConfigError as error:
        if own.api and error.at and error.at[0] in apis[own.api].model_fields_set - own.model_fields_set:
            raise config.document.error(("apis", own.api, *error.at), f"for {bare.name}: {error}") from None
        raise document.error((*at, *error.at), str(error)) from None
    return made


def check_webhooks(config: Config) -> None:
    settings = config.settings
    names = [*settings.people, *settings.services]
    for name, endpoint in settings.webhooks.items():
        with config.document.locating(Settings, "webhooks", name):
            if endpoint.reads_as is not None and endpoint.reads_as not in names:
                raise ConfigError(f"is not in the directory{suggest(endpoint.reads_as, names)}", "reads_as")
            if CHANNELS not in config.unset:
                _check_targets({"url": endpoint.url}, endpoint.secret)


def _check_targets(addresses: Mapping[str, str], secret: str | None) -> None:
    for key, address in addresses.items():
        if (url := http_url(address)) is None:
            raise ConfigError("must be an http:// or https:// URL", key)
        if secret is None and url.host not in LOOPBACK:
            raise ConfigError("another host needs a `secret`, so that it can tell Signoff's calls", key)
    if secret is not None and not _is_secret(secret):
        raise ConfigError("must be whsec_ and then at least 16 random bytes in base64", "secret")


def _is_secret(secret: str) -> bool:
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        return len(base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)) >= 16
    except ValueError:
        return False
