"""Build the hooks of a `rest:` action from its settings."""

import json
from collections.abc import Callable
from dataclasses import replace

from signoff.actions.definition import Definition
from signoff.actions.rest.forms import WouldBeLost
from signoff.actions.rest.formulas import FormulaInputs, Formulas, expressions_in, placeholders_in
from signoff.actions.rest.provider import Provider, check_address
from signoff.actions.rest.reading import inspect_hook, lookup_hook, url_of
from signoff.actions.rest.settings import GetSettings, RestSettings
from signoff.actions.rest.styles import Unusable, with_small_integers
from signoff.actions.rest.writing import Write
from signoff.model.durations import spell_duration
from signoff.model.errors import ConfigError, invalid
from signoff.model.values import JsonObject
from signoff.policy.shapes import Shape
from signoff.policy.syntax import reads


def with_hooks(bare: Definition, settings: RestSettings, provider: Provider) -> Definition:
    """Raises `ConfigError`, located within the action's `rest`."""
    schema, options = bare.args_schema, bare.options
    if settings.if_match and not (settings.inspect and settings.inspect.version):
        raise ConfigError("needs `inspect` to give a `version`", "if_match")
    if (
        options.idempotent
        and settings.method in ("POST", "PATCH")
        and not (settings.idempotency_header or settings.needs_no_key or _sends_key(settings))
    ):
        how = "name its `idempotency_header`, or say `needs_no_key: true` if a repeat changes nothing"
        raise ConfigError(f"is `idempotent`, so the provider must get the key: {how}")
    if (
        options.idempotent
        and settings.keys_last
        and options.retry_for + settings.timeout >= settings.keys_last
    ):
        raise ConfigError(
            f"a retry after {spell_duration(settings.keys_last)} would run again; shorten `retry_for`",
            "keys_last",
        )
    write = Write(settings, schema, provider)
    return replace(
        bare,
        timeout=settings.timeout,
        normalise_args=_refusing_unsendable(bare, [write.request, *_urls_of_arguments(settings, schema)]),
        inspect=inspect_hook(settings, schema, provider, write.body) if settings.inspect else None,
        execute=write.execute,
        lookup=lookup_hook(settings, schema, provider) if settings.lookup else None,
    )


def check_connection(settings: RestSettings, provider: Provider) -> None:
    """Check URLs and TLS files. They may come from variables that only the action's workers have."""
    for url in (settings.url, *(get.url for get in _gets(settings))):
        if url.startswith("/") and settings.base_url is None:
            raise ConfigError(f"the path {url} needs a `base_url`, here or in its API")
        if not url.startswith("/"):
            check_address(url.partition("{")[0], settings.allow_http, ("url",))
    if settings.base_url is not None:
        check_address(settings.base_url, settings.allow_http, ("base_url",))
        if set(settings.base_url) & set("?#{"):
            raise ConfigError("can't have a query or a {…}; see `params` and `url`", "base_url")
    if settings.auth and settings.auth.oauth:
        check_address(settings.auth.oauth.token_url, settings.allow_http, ("auth", "oauth", "token_url"))
    _ = provider.ssl_context


def _gets(settings: RestSettings) -> list[GetSettings]:
    return [get for hook in (settings.inspect, settings.lookup) if hook for get in hook.get.values()]


def _sends_key(settings: RestSettings) -> bool:
    sources = [source for _, source in expressions_in([settings.query, settings.body])]
    return any(reads(source, "idempotency_key") for source in (*placeholders_in(settings.url), *sources))


def _urls_of_arguments(settings: RestSettings, schema: JsonObject) -> list[Callable[[FormulaInputs], object]]:
    """Return the URL builders of the GETs that use only arguments, and no earlier reply."""
    formulas, found = Formulas(schema, ["idempotency_key"]), list[Callable[[FormulaInputs], object]]()
    for get in _gets(settings):
        try:
            found.append(url_of(get, formulas, settings.styles.path, ()))
        except ConfigError:
            continue
    return found


def _refusing_unsendable(
    bare: Definition, uses: list[Callable[[FormulaInputs], object]]
) -> Callable[[JsonObject], JsonObject]:
    """Refuse arguments that could never be sent, before anybody is asked to approve them."""

    shape, has_long_ids = Shape.of(bare.args_schema), "x-integer" in json.dumps(bare.args_schema)

    def normalise(args: JsonObject) -> JsonObject:
        normal = bare.normalise_args(with_small_integers(shape, args) if has_long_ids else args)
        try:
            for use in uses:
                _try(use, normal)
        except WouldBeLost as error:
            raise invalid({error.field: error.problem}) from None
        except Unusable as error:
            first, _, rest = str(error).partition(" ")
            raise invalid({f"args.{first}": rest} if first in normal else {"args": str(error)}) from None
        return normal

    return normalise


def _try(use: Callable[[FormulaInputs], object], args: JsonObject) -> None:
    """The version isn't known yet, nor whether it is a number or text."""
    try:
        use(FormulaInputs(args, {"idempotency_key": "key", "expected_version": 1}))
    except Unusable:
        use(FormulaInputs(args, {"idempotency_key": "key", "expected_version": "1"}))
