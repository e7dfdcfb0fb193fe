"""`signoff init`: a project to start from, or one drafted from an OpenAPI document."""

import json
from pathlib import Path

from signoff.config.schemas import schemas
from signoff.model.errors import SetupError


def starter(preset: str | None = None) -> dict[str, str]:
    paths = sorted(Path(__file__).with_name(preset or "files").glob("*.in"))
    return {path.name.removesuffix(".in"): path.read_text("utf-8") for path in paths}


def write_project(folder: Path, files: dict[str, str]) -> list[str]:
    """If any of the files exists already, nothing is written."""
    files = files | {
        f"schemas/{name}.json": json.dumps(it, indent=1) + "\n" for name, it in schemas().items()
    }
    if taken := [name for name in (*files, "signoff.yml") if (folder / name).exists()]:
        raise SetupError(
            f"{folder / taken[0]} is there already, so nothing was written. Name another folder."
        )
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    return [name for name in files if "/" not in name]
