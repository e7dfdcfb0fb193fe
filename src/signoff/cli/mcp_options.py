"""The file of `signoff mcp --options`. Its keys are the command's options."""

from pathlib import Path
from typing import Any

from pydantic import Field

from signoff.config.document import Document, read_file
from signoff.integrations.mcp._inspecting import ReadTools
from signoff.model.values import Duration
from signoff.policy.written import Written

_PARAMETERS = {"upstream": "address", "acts_as": "identity"}  # where the command's own name differs


class OptionsFile(Written):
    command: tuple[str, ...] = ()
    upstream: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    safe: tuple[str, ...] = ()
    inspect: dict[str, ReadTools] = Field(default_factory=dict)
    prefix: str = ""
    ask: str | None = None
    on_behalf_of: str | None = None
    answer_within: Duration | None = None
    join_for: Duration | None = None
    port: int | None = Field(None, ge=0, le=65535)
    host: str | None = None
    url: str | None = None
    acts_as: str | None = Field(None, alias="as")
    state: str | None = None


def read_options(path: Path) -> dict[str, Any]:
    """By the names of the command's parameters."""
    document = Document(path, read_file(path))
    with document.locating(OptionsFile):
        written = OptionsFile.model_validate(document.value or {})
    given = {
        _PARAMETERS.get(name, name): it
        for name, it in written
        if name in written.model_fields_set and it is not None
    }
    given |= {"headers": [f"{name}={variable}" for name, variable in written.headers.items()]}
    return given | ({"state": path.parent / Path(written.state).expanduser()} if written.state else {})
