"""Print a list as a table, or as JSON."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

import click

if TYPE_CHECKING:
    from signoff.model.views import View

V = TypeVar("V", bound="View")


def print_items(
    items: Sequence[V], as_json: bool, headings: str, row: Callable[[V], list[str]], none: str
) -> None:
    from signoff.cli import render

    if as_json:
        click.echo(json.dumps({"items": [item.model_dump(mode="json") for item in items]}))
    else:
        titles = headings.split(", ")
        render.console().print(render.table(titles, map(row, items), len(titles) - 1) if items else none)
