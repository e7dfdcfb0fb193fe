"""Send the request that has the effect, and interpret its reply."""

import asyncio
import json
import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import structlog

from signoff.actions.http import describe
from signoff.actions.rest.forms import FieldSource, form, refuse_empty, with_query
from signoff.actions.rest.formulas import ABSENT, FormulaInputs, Formulas, placeholders_in
from signoff.actions.rest.provider import HttpReply, NoReply, Provider
from signoff.actions.rest.reading import CALL_NAMES, values_of
from signoff.actions.rest.settings import RestSettings
from signoff.actions.rest.styles import Unusable, with_all_integers
from signoff.model.errors import ConfigError, suggest
from signoff.model.hooks import Call, Ending, Reply
from signoff.model.values import Json, JsonObject, canonical, coerce_result
from signoff.policy.shapes import Shape

log = structlog.get_logger()
_TYPES = {
    "json": "application/json",
    "form": "application/x-www-form-urlencoded",
    "text": "text/plain; charset=utf-8",
}
_USUAL_WAIT_SECONDS = 30  # if the provider says "later", but not when


class Write:
    def __init__(self, settings: RestSettings, args_schema: JsonObject, provider: Provider) -> None:
        self._settings, self._provider, self._shape = settings, provider, Shape.of(args_schema)
        # The request may use only what the digest includes, since that is what was approved.
        has_a_version = settings.inspect and settings.inspect.version
        version = (
            ["expected_version"] if has_a_version and "expected_version" not in self._shape.properties else []
        )
        request_formulas, styles = Formulas(args_schema, ["idempotency_key", *version]), settings.styles
        for place, known in (("path", self._shape.properties), ("query", settings.query)):
            for name in getattr(styles, place).keys() - known.keys():
                what = "argument" if place == "path" else "parameter"
                raise ConfigError(f"there is no such {what}{suggest(name, known)}", "styles", place, name)
        if styles.body and settings.encoding != "form":
            raise ConfigError("needs `encoding: form`", "styles", "body")
        if settings.body is not None and settings.encoding == "none":
            raise ConfigError("would not be sent, since `encoding` is none", "body")
        self._url = request_formulas.url(settings.url, ("url",), styles.path)
        self._query = request_formulas.value(settings.query, ("query",))
        self._body = None if settings.body is None else request_formulas.value(settings.body, ("body",))
        in_query = [source for source in settings.query.values() if isinstance(source, str)]
        in_url = [*placeholders_in(settings.url), *in_query]
        self._placed = set(filter(None, map(request_formulas.argument_in, in_url)))
        self._sources = list(FieldSource.all_in(settings.query, "query", request_formulas, styles.query))
        if settings.encoding == "form":
            self._sources += FieldSource.all_in(settings.body, "body", request_formulas, styles.body)

        if settings.succeeded is None:
            raise ConfigError("needs `succeeded`, here or in its API, such as: status == 200")
        reply_formulas = Formulas(args_schema, [*CALL_NAMES, "status", "headers", "body", "text"])
        stale = settings.stale or ("status == 412" if settings.if_match else None)
        written = {Ending.STALE: stale, Ending.FAILED: settings.failed, Ending.SUCCEEDED: settings.succeeded}
        self._tests = {Ending.NOT_SENT: reply_formulas.test(settings.retry_later, ("retry_later",))} | {
            ending: reply_formulas.test(source, (ending.value,)) for ending, source in written.items()
        }
        self._result = reply_formulas.value(settings.result or "body", ("result",))

    def body(self, values: FormulaInputs) -> Json:
        if self._body:
            return self._body(values)
        rest = {name: value for name, value in values.args.items() if name not in self._placed}
        is_bare = self._settings.encoding == "none" or (not rest and self._settings.method == "DELETE")
        return ABSENT if is_bare else rest

    def request(self, values: FormulaInputs) -> tuple[str, bytes | None]:
        settings, styles = self._settings, self._settings.styles
        for source in self._sources:
            source.check(values)
        url = with_query(
            self._url(values), self._query(values), styles.query, {*settings.query, *settings.params}
        )
        if (body := self.body(values)) is ABSENT:
            return url, None
        if settings.encoding == "json":
            if (numbers := with_all_integers(self._shape, values.args)) == values.args:
                return url, canonical(body)
            whole = self.body(FormulaInputs(numbers, values.names))
            return url, json.dumps(whole, ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode()
        if settings.encoding == "text":
            if not isinstance(body, str):
                raise Unusable("with `encoding: text`, `body` must give text")
            return url, body.encode()
        if self._body is None and "*" not in styles.body:
            refuse_empty({name: value for name, value in body.items() if name not in styles.body}, "body")
        return url, form(body, styles.body).encode()

    async def execute(self, call: Call) -> Reply:
        settings, values = self._settings, values_of(call)
        try:
            url, content = self.request(values)
            headers = {"If-Match": _entity_tag(call.expected_version)} if settings.if_match else {}
        except Unusable as error:
            return Reply(ending=Ending.FAILED, cause=f"nothing was sent: {error}")
        headers |= {settings.idempotency_header: call.idempotency_key} if settings.idempotency_header else {}
        if content is not None and "content-type" not in map(str.lower, settings.headers):
            headers["Content-Type"] = _TYPES[settings.encoding]
        try:
            async with asyncio.timeout(settings.timeout.total_seconds()):
                reply = await self._provider.send(settings.method, url, headers, content)
        except TimeoutError as error:
            return Reply(ending=Ending.UNCLEAR, cause=describe(error))
        except NoReply as error:
            return Reply(ending=Ending.UNCLEAR if error.sent else Ending.NOT_SENT, cause=str(error))
        return self._interpret(reply, values)

    def _interpret(self, reply: HttpReply, values: FormulaInputs) -> Reply:
        text = reply.body if isinstance(reply.body, str) else canonical(reply.body).decode()
        values.names.update(vars(reply), text=text)
        cause, result = f"the provider answered {reply.status}", reply.body
        try:
            ending = next((ending for ending, holds in self._tests.items() if holds(values)), Ending.UNCLEAR)
        except Unusable as error:
            ending, cause = Ending.UNCLEAR, f"{cause}, and {error}"
        if ending is Ending.SUCCEEDED:
            try:
                result = self._result(values)
            except Unusable:
                # The effect has happened whatever shape the reply has, so the whole body is the result.
                log.warning("rest.result_unusable", advice="check the action's `result` expression")
        wait = _seconds_in(reply.headers.get("retry-after", "")) if ending is Ending.NOT_SENT else None
        kept = coerce_result(None if result is ABSENT else result)
        return Reply(ending=ending, cause=cause, result=kept, retry_after=wait)


def _seconds_in(retry_after: str) -> float:
    try:
        if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", retry_after):
            return float(retry_after)
        return max((parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds(), 0)
    except (ValueError, TypeError):
        return _USUAL_WAIT_SECONDS


def _entity_tag(version: object) -> str:
    text = str(version)
    if version is not None and re.fullmatch(r'(W/)?"[ !#-~]*"', text):
        return text
    if version is None or not re.fullmatch(r"[ !#-~]+", text):
        raise Unusable("the version that was shown can't go into If-Match")
    return f'"{text}"'
