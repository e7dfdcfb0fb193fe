"""Turn the tools' results into sentences and tables for people."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from signoff.model.values import JsonObject

T = TypeVar("T")

_PROGRESS_EVERY_SECONDS = 2
_REASONS = {"denied": "Why denied", "invalid": "Why invalid", "not_judged": "Why not judged"}


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    folding: int = 0  # the column that wraps


def with_progress(verb: str, calls: Iterable[T]) -> Iterator[T]:
    """Print a line on stderr every few seconds. A short run prints none."""
    printed_at = time.monotonic()
    for count, call in enumerate(calls, 1):
        if (now := time.monotonic()) - printed_at >= _PROGRESS_EVERY_SECONDS:
            print(f"{verb} {count:,} calls...", file=sys.stderr, flush=True)
            printed_at = now
        yield call


def of_tests(report: JsonObject) -> Iterator[str | Table]:
    rows = [
        ("ok" if case["passed"] else "FAILED", case["name"], case["effect"], case["rule"])
        for case in report["cases"]
    ]
    yield Table(["Result", "Case", "Effect", "By"], rows, 1)
    yield from (case["problem"] for case in report["cases"] if case["problem"])
    if report["unreached"]:
        yield f"No case reaches {', '.join(report['unreached'])}."
    yield f"{report['passed']} passed, {report['failed']} failed."


def of_backtest(report: JsonObject) -> Iterator[str | Table]:
    overruled, decided = report["rejected_now_allowed"], report["decided"]
    against = {"ledger": "in the ledger", "present": "present policy"}.get(report["compared_with"])
    yield f"Calls replayed under {report['policy']}: {report['calls']:,}."
    if noes := decided["rejected"] + decided["changed"]:
        yield f"People rejected or changed {noes:,}. Of those, {overruled['count']:,} would now run unasked."
        rows = [(one["where"], one["action"], one["decided"], one["rule"]) for one in overruled["items"]]
        yield Table(["Would now run", "Action", "Was", "Allowed by"], rows, 3)
        if len(rows) < overruled["count"]:
            yield f"And {overruled['count'] - len(rows):,} more; see --show."
    if report["approved_now_denied"]:
        yield f"People approved {report['approved_now_denied']:,} that would now be denied."
    totals = [*report["actions"].items(), ("all", report["outcomes"])]
    totals += [(f"all, {against}", report["before"])] if report["before"] else []
    headings = ["Action", "Allowed", "Asked", "Denied", "Invalid", "Not judged"]
    yield Table(headings, [(name, *counts.values()) for name, counts in totals])
    yield Table(["Graded level", "Calls"], list(report["levels"].items()))
    columns = ("role", "cards", "per_day", "most_in_a_day", "busiest_day")
    cards = [[one[name] for name in columns] for one in report["cards"]]
    yield Table(["Role", "Cards", f"A day, over {report['days']}", "At most", "On"], cards)
    if report["before"] and not report["changes"]:
        yield "No outcome changes."
    lists = {"Change": report["changes"]} | {_REASONS[k]: found for k, found in report["reasons"].items()}
    for heading, found in (lists | {"Left out": report["left_out"], "Note": report["notes"]}).items():
        yield Table([heading, "Count", "First"], [(one["what"], one["count"], one["first"]) for one in found])


def of_suggestions(report: JsonObject) -> Iterator[str | Table]:
    yield f"Decisions by people: {report['decisions']:,}. Values tried: {report['values_tried']}."
    for one in report["suggestions"]:
        yield f"{one['rule']}: {one['what']} could go from {one['from']} to {one['to']}."
        facts = [
            ("Cards saved", f"{one['cards_saved']:,}, of which nobody decided {one['undecided']:,}"),
            (
                "Would run, but people said no",
                _share(one["missed"], one["decided"], one["wrong_share_at_most"]),
            ),
            ("Rejections missed", _share(one["missed"], one["rejections"], one["missed_share_at_most"])),
        ]
        yield Table(["Edit", one["edit"]], facts, 1)
    rest = [(one["rule"], one["what"], one["why"]) for one in report["not_suggested"]]
    yield Table(["Not suggested", "Bound", "Why"], rest, 2)
    if report["suggestions"]:
        confidence = f"{report['confidence'] * 100:g}%"
        yield f"Bounds hold with {confidence} confidence, allowing for all values tried, if calls stay alike."
        yield "Each was replayed alone; backtest them before you combine them. Nothing was changed."
    else:
        yield "Nothing to suggest." if rest else "No allow rule has an upper bound or a limit to raise."


def _share(hits: int, trials: int, bound: float) -> str:
    return f"{hits:,} of {trials:,}; at most {-(-bound * 1000 // 1) / 10:g}%"  # rounded up
