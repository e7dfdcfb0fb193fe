"""The base class and the error for settings that people write by hand."""

from typing import Any

from pydantic import model_validator

from signoff.model.values import Frozen, Location


class ConfigError(ValueError):
    """A setting that doesn't fit the others. `at` leads from the object that was checked to that setting."""

    def __init__(self, problem: str, *at: str | int) -> None:
        super().__init__(problem)
        self.at: Location = at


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
