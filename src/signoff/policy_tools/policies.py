"""Load a policy file with its line numbers, and list the warnings about it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from signoff.actions.schema_checks import misspelt_formats
from signoff.config.document import Document
from signoff.config.live import LiveConfig
from signoff.config.policy_files import load_policy, policy_document, read_policy
from signoff.model.errors import field_path
from signoff.model.values import JsonObject
from signoff.policy.lint import ActionOutline, lint
from signoff.policy.rules import Policy


@dataclass(frozen=True)
class PolicyFile:
    policy: Policy
    document: Document

    @classmethod
    def load(cls, live: LiveConfig, path: Path | None = None) -> Self:
        path = path or live.config.policy_path
        document = policy_document(path, read_policy(path))
        return cls(load_policy(document, live.policy.scopes, live.roles), document)

    def warnings(self, live: LiveConfig) -> list[JsonObject]:
        outlines = {
            name: ActionOutline(
                action.args_schema, action.facts_schema, action.inspect is not None, action.options.exclusive
            )
            for name, action in live.actions.items()
        }
        return [
            {"kind": found.kind, "message": str(self.document.error(found.at, found.problem))}
            for found in lint(self.policy, outlines, live.directory)
        ] + list(_schema_warnings(live))


def _schema_warnings(live: LiveConfig) -> Iterator[JsonObject]:
    for name, action in live.actions.items():
        for key, schema in (("args", action.args_schema), ("facts", action.facts_schema)):
            for at, problem in misspelt_formats(schema or {}):
                yield {
                    "kind": "misspelt_format",
                    "message": f"action {name}: {field_path(key, *at)}: {problem}",
                }
