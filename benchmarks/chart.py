"""Draw the race's figures, as `make bench` last kept them: python benchmarks/chart.py > FILE.svg"""

import json
from html import escape
from pathlib import Path

KEPT = Path(__file__).parents[1] / "build" / "bench" / "race.json"
PANELS = {
    "approvals a second": "Approvals a second (more is better)",
    "approve to outcome, ms": "Approve to outcome, ms (less is better)",
}
LABEL, PANEL, BAR, ROW, TOP = 170, 320, 250, 28, 44


def colour(name: str) -> str:
    if name.startswith("Signoff,"):
        return "#2563eb"
    return "#93b4f5" if "Temporal" in name or "shape" in name else "#9ca3af"


def main() -> None:
    figures = {figure["name"]: figure["value"] for figure in json.loads(KEPT.read_text())}
    names = [name.rpartition(": ")[0] for name in figures if name.endswith(f": {next(iter(PANELS))}")]
    width, height = LABEL + PANEL * len(PANELS), TOP + ROW * len(names) + 10
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" fill="#111827"')
    print(' font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>')
    for row, name in enumerate(names):
        print(f'<text x="{LABEL - 10}" y="{TOP + ROW * row + 14}" text-anchor="end">{escape(name)}</text>')
    for column, (measure, title) in enumerate(PANELS.items()):
        left, values = LABEL + PANEL * column, [figures[f"{name}: {measure}"] for name in names]
        print(f'<text x="{left}" y="26" font-weight="bold">{title}</text>')
        for row, (name, value) in enumerate(zip(names, values, strict=True)):
            top, length = TOP + ROW * row, round(BAR * value / max(values))
            print(f'<rect x="{left}" y="{top}" width="{length}" height="19" rx="2" fill="{colour(name)}"/>')
            print(f'<text x="{left + length + 6}" y="{top + 14}">{value:.0f}</text>')
    print("</svg>")


if __name__ == "__main__":
    main()
