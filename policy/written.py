"""The base class for settings that people write by hand."""

from typing import Any

from pydantic import model_validator

from signoff.model.errors import ConfigError
from signoff.model.values import Frozen


class Written(Frozen):
    @model_validator(mode="before")
    @classmethod
    def _nothing_left_blank(cls, given: Any) -> Any:
        # A blank `when:` or `limit:` read as absent would allow more than its author meant.
        for key, value in given.items() if isinstance(given, dict) else ():
            if value is None:
                raise ConfigError("has no value; give it one, or remove the key", key)
        return given


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value
