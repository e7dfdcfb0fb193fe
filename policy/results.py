"""An action's own way of telling a failure from a result that looks like any other."""

import json
from dataclasses import dataclass
from typing import Literal, Self

from signoff.model.values import Json
from signoff.policy.expressions import Expression, ExpressionError, Scope
from signoff.policy.written import ConfigError

ReportedOutcome = Literal["succeeded", "failed", "unknown"]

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

    def outcome(self, told: ReportedOutcome, result: Json) -> ReportedOutcome:
        """A test that can't be evaluated, or sees only part of the result, doesn't show a success."""
        keys = set(result) if isinstance(result, dict) else set()
        if told == "failed" or (told, keys) == ("unknown", {"exception"}):  # it may have come halfway through
            return told
        is_cut = keys == {"truncated", "text"}
        if is_cut and str(result["text"]).startswith('"'):
            result = result["text"][1:]
        text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
        try:
            found = self._when.evaluate(_SCOPE.bind_names({"result": result, "text": text}, {}))
        except ExpressionError:
            found = None
        return "failed" if found is True else told if found is False and not is_cut else "unknown"
