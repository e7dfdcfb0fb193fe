"""What a run prints, and the evidence that a failed one leaves."""

import json
from collections import Counter
from dataclasses import asdict
from statistics import median

from chaos.recovery import TARGET_SECONDS

_FINDINGS_SHOWN = 5  # of each kind


def summary(run):
    events = [event for entry in run.entries for event in entry.events]
    unknown = [entry for entry in run.entries if entry.find("unknown")]
    rows = {
        "Seed": run.seed,
        "Proposals": f"{len(run.entries)} in {run.seconds:.0f} s",
        "Outcomes": _counts(entry.status for entry in run.entries),
        "Effects": f"{len(run.provider.books)}, with {sum(e.type == 'retried' for e in events)} retries",
        "Unknown": f"{len(unknown)} for a time, ended by: {_counts(map(_ended_by, unknown))}",
        "Answers": _counts(str(one.code or "none") for one in run.clients.exchanges if one.verb != "read"),
        "Strikes": _counts(run.struck),
        "Commits": _counts(run.network.injected),
        "Provider": _counts(run.provider.injected),
        "Recovery": _recovery(run.recoveries, len(run.deaths)),
        "Audit": run.verified,
    }
    lines = ["", *(f"{name:10} {value}" for name, value in rows.items()), ""]
    kinds = Counter(finding.kind for finding in run.findings)
    for kind in kinds:
        lines += [str(finding) for finding in run.findings if finding.kind == kind][:_FINDINGS_SHOWN]
    return "\n".join([*lines, f"FAILED: {_counts(kinds)}" if kinds else "PASSED"])


def _counts(items):
    return "; ".join(f"{name}: {count}" for name, count in sorted(Counter(items).items())) or "none"


def _ended_by(entry):
    return next((event.data["via"] for event in entry.events if "via" in event.data), "nothing")


def _recovery(times, deaths):
    if not times:
        return "not measured"
    verdict = "met" if max(times) < TARGET_SECONDS else "MISSED"
    return (
        f"median {median(times):.1f} s, worst {max(times):.1f} s "
        f"(attempts held: {len(times)}; workers killed: {deaths}; target of {TARGET_SECONDS} s {verdict})"
    )


def save_evidence(run):
    sources = {
        "findings": run.findings,
        "cases": run.script.cases,
        "exchanges": run.clients.exchanges,
        "books": run.provider.books,
        "ledger": run.entries,
    }
    for name, items in sources.items():
        (run.folder / f"{name}.jsonl").write_text("".join(json.dumps(asdict(item)) + "\n" for item in items))
