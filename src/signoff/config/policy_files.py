"""Read a policy from one file, or from a folder in which each team has a file."""

import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Self

from signoff.config.document import MAX_FILE_BYTES, Document, read_file
from signoff.model.errors import SetupError
from signoff.model.values import Location
from signoff.policy.compiler import actions_of, compile_policy
from signoff.policy.expressions import Scope
from signoff.policy.rules import Policy
from signoff.policy.spec import PolicySpec

_ENDINGS = (".yaml", ".yml", ".json")
_MOST_FILES = 500


class FolderContents(bytes):
    """Its bytes are a hash of its files, so that it compares as one file's contents do."""

    files: Mapping[Path, bytes]

    @classmethod
    def of(cls, files: Mapping[Path, bytes]) -> Self:
        made = cls(hashlib.sha256(repr(list(files.items())).encode()).digest())
        made.files = files
        return made


def read_policy(path: Path) -> bytes:
    """Hidden names are left out, such as editors' copies and the inner folders of a Kubernetes volume."""
    if not path.is_dir():
        return read_file(path)
    files: dict[Path, bytes] = {}

    def add(folder: Path) -> None:
        for each in sorted(folder.iterdir()):
            if each.name.startswith(".") or each.stem.lower().endswith("_tests"):
                continue
            if each.is_dir():
                add(each)
            elif each.suffix.lower() in _ENDINGS:
                files[each] = read_file(each)
            if len(files) > _MOST_FILES or sum(map(len, files.values())) > MAX_FILE_BYTES:
                raise SetupError(
                    f"{path}: holds more than {_MOST_FILES} files or {MAX_FILE_BYTES // 2**20} MiB"
                )

    try:
        add(path)
    except OSError as error:
        raise SetupError(f"{error.filename}: {error.strerror}") from None
    if not files:
        raise SetupError(f"{path}: holds no file that ends in {', '.join(_ENDINGS)}")
    return FolderContents.of(files)


class _Folder(Document):
    """The files as one policy. An error names the file that is at fault."""

    def __init__(self, path: Path, files: Mapping[Path, bytes]) -> None:
        self.path, self.value = path, {"rules": [], "calendars": {}}
        self.rules: list[tuple[Document, int]] = []
        self._calendars: dict[str | int, Document] = {}
        for document in (Document(*each) for each in files.items()):
            if isinstance(document.value, dict) and document.value.get("calendars"):
                document.value.setdefault("rules", [])
            _checked(document)
            self.rules += [(document, index) for index in range(len(document.value["rules"]))]
            self.value["rules"] += document.value["rules"]
            for name, calendar in (document.value.get("calendars") or {}).items():
                if (first := self._calendars.setdefault(name, document)) is not document:
                    raise document.error(("calendars", name), f"is also defined in {first.path}")
                self.value["calendars"][name] = calendar

    def error(self, at: Location, problem: str) -> SetupError:
        match at:
            case ("rules", int(index), *rest):
                document, own = self.rules[index]
                return document.error(("rules", own, *rest), problem)
            case ("calendars", name, *_):
                return self._calendars[name].error(at, problem)
        return SetupError(f"{self.path}: {problem}")


def policy_document(path: Path, data: bytes) -> Document:
    return _Folder(path, data.files) if isinstance(data, FolderContents) else _checked(Document(path, data))


def _checked(document: Document) -> Document:
    if isinstance(document.value, list):
        document.wrap("rules")
    if not isinstance(document.value, dict):
        raise document.error((), "must be a list of rules, or a mapping with `rules:`; [] denies everything")
    with document.locating(PolicySpec):
        PolicySpec.model_validate(document.value)
    return document


def load_policy(document: Document, scopes: Mapping[str, Scope], roles: Collection[str]) -> Policy:
    with document.locating(PolicySpec):
        policy = compile_policy(document.value["rules"], scopes, roles, document.value.get("calendars"))
    if isinstance(document, _Folder):
        owners: dict[str, Document] = {}
        for index, spec in enumerate(PolicySpec.model_validate(document.value).rules):
            own, _ = document.rules[index]
            for action in actions_of(spec, policy.scopes):
                if (first := owners.setdefault(action, own)) is not own:
                    problem = (
                        f"{first.path} has rules for {action} too; an action's rules must be in one file"
                    )
                    raise document.error(("rules", index, "action"), problem)
    return policy
