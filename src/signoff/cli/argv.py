"""Read the command line's text as UTF-8 under the C locale, where Python decodes it as ASCII."""

import os
import sys
from pathlib import Path

import click


def read_text_as_utf8(command: click.Command) -> None:
    """Paths and `click.UNPROCESSED` values stay as they are, because they go back to the operating system."""
    if not _is_ascii():
        return
    for parameter in command.params:
        if parameter.type is click.STRING:
            parameter.type = _Utf8Text()
    for subcommand in getattr(command, "commands", {}).values():
        read_text_as_utf8(subcommand)


def path_in(text: str) -> Path:
    """Turn a file name that was read as text, such as the one in `--args @FILE`, back into a path."""
    return Path(os.fsdecode(text.encode("utf-8", "surrogateescape")) if _is_ascii() else text)


class _Utf8Text(click.types.StringParamType):
    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> str:
        text: str = super().convert(value, param, ctx)
        return text.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")


def _is_ascii() -> bool:
    return sys.getfilesystemencoding() == "ascii"
