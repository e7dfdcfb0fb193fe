"""Apply an action's `failed_when`, which recognises a failure in an ordinary-looking result."""

import json
from dataclasses import dataclass
from typing import Self

from signoff.model.errors import ConfigError
from signoff.model.hooks import ReportedOutcome
from signoff.model.values import Json
from signoff.policy.expressions import Expression, ExpressionError, Scope

_SCOPE = Scope({"properties": {"result": {}, "text": {"type": "string"}}}, None)


@dataclass(frozen=True)
class FailureTest:
    _when: Expression

    @classmethod
    def of(cls, source: str) -> Self:
        try:
            return cls(_SCOPE.compile(source, ["boolean"]))
        except ExpressionError as error:
            raise ConfigError(str(error), "failed_when") from None

    def outcome(self, reported: ReportedOutcome, result: Json) -> ReportedOutcome:
        """The outcome is unknown if the test can't be evaluated, or passes on a truncated result."""
        keys = set(result) if isinstance(result, dict) else set()
        has_raised = reported != "succeeded" and keys == {"exception"}  # it may have run halfway
        if reported in ("failed", "stale") or has_raised:
            return reported
        is_truncated = keys == {"truncated", "text"}
        if is_truncated and str(result["text"]).startswith('"'):
            result = result["text"][1:]
        text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
        try:
            found = self._when.evaluate(_SCOPE.bind_names({"result": result, "text": text}, {}))
        except ExpressionError:
            found = None
        if found is True:
            return "failed"
        return reported if reported == "errored" or (found is False and not is_truncated) else "unknown"
