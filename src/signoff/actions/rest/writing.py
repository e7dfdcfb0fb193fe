"""Send the request that has the effect, and interpret its reply."""

import asyncio
import re
from urllib.parse import urlencode

import structlog

from signoff.actions.http import describe
from signoff.actions.rest.forms import FieldSource, form_fields, query_fields, refuse_empty
from signoff.actions.rest.formulas import ABSENT, FormulaInputs, Formulas, Unusable, placeholders_in
from signoff.actions.rest.provider import HttpReply, NoReply, Provider
from signoff.actions.rest.reading import CALL_NAMES, values_of
from signoff.actions.rest.settings import RestSettings
from signoff.model.errors import ConfigError
from signoff.model.hooks import Call, Ending, Reply
from signoff.model.values import JsonObject, canonical, coerce_result

log = structlog.get_logger()
_TYPES = {"json": "application/json", "form": "application/x-www-form-urlencoded"}


class Write:
    def __init__(self, settings: RestSettings, args_schema: JsonObject, provider: Provider) -> None:
        self._settings, self._provider = settings, provider
        # The request may use only what the digest includes, so that it matches what was approved.
        request_formulas = Formulas(args_schema, ["idempotency_key"])
        self._url, self._query = (
            request_formulas.url(settings.url, ("url",)),
            request_formulas.value(settings.query, ("query",)),
        )
        self._body = None if settings.body is None else request_formulas.value(settings.body, ("body",))
        in_query = [source for source in settings.query.values() if isinstance(source, str)]
        in_url = [*placeholders_in(settings.url), *in_query]
        self._placed = set(filter(None, map(request_formulas.argument_in, in_url)))
        self._sources = list(FieldSource.all_in(settings.query, "query", request_formulas))
        if settings.encoding == "form":
            self._sources += FieldSource.all_in(settings.body, "body", request_formulas)

        if settings.succeeded is None:
            raise ConfigError("needs `succeeded`, here or in its API, such as: status == 200")
        reply_formulas = Formulas(args_schema, [*CALL_NAMES, "status", "headers", "body", "text"])
        stale = settings.stale or ("status == 412" if settings.if_match else None)
        written = {Ending.STALE: stale, Ending.FAILED: settings.failed, Ending.SUCCEEDED: settings.succeeded}
        self._tests = {
            ending: reply_formulas.test(source, (ending.value,)) for ending, source in written.items()
        }
        self._result = reply_formulas.value(settings.result or "body", ("result",))

    def request(self, values: FormulaInputs) -> tuple[str, bytes | None]:
        for source in self._sources:
            source.check(values)
        url, pairs = self._url(values), list(query_fields(self._query(values)))
        url += ("&" if "?" in url else "?") + urlencode(pairs) if pairs else ""
        rest = {name: value for name, value in values.args.items() if name not in self._placed}
        body = self._body(values) if self._body else rest
        if body is ABSENT or (self._body is None and not rest and self._settings.method == "DELETE"):
            return url, None
        if self._settings.encoding == "json":
            return url, canonical(body)
        if self._body is None:
            refuse_empty(rest, "body")
        return url, urlencode(list(form_fields(body))).encode()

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
        return Reply(ending=ending, cause=cause, result=coerce_result(None if result is ABSENT else result))


def _entity_tag(version: object) -> str:
    text = str(version)
    if version is not None and re.fullmatch(r'(W/)?"[ !#-~]*"', text):
        return text
    if version is None or not re.fullmatch(r"[ !#-~]+", text):
        raise Unusable("the version that was shown can't go into If-Match")
    return f'"{text}"'
