"""How long Chromium takes to draw a card with 250 KB of text, from the request to the first frame."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

from support.browser import chromium

from benchmarks.figures import Figure, at_most
from benchmarks.gate import ASKED, Dev
from benchmarks.timing import medians_ms
from signoff.config.places import DevAccess

SOURCE = Path(argparse.__file__).read_text() * 3
HALF = SOURCE[:118_000]
CARDS = {
    "a diff of one line": {"old_text": HALF, "new_text": HALF.replace("import os", "import sys", 1)},
    "a diff of every line": {"old_text": HALF, "new_text": HALF.replace("\n", " #\n")},
    "a new text": {"text": SOURCE[:245_000]},
}
_A_FRAME = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def measure(folder: Path, _: Callable[[], str]) -> Iterator[Figure]:
    dev = Dev(folder, actions={"edit": {"args": {"properties": {"amount_minor": {}}}}})
    with dev.process, chromium() as browser:
        page = browser.new_page()
        page.goto(f"{dev.url}/signin?dev={DevAccess.load(folder / '.signoff').token('lead')}")
        for name, texts in CARDS.items():
            args = {"amount_minor": ASKED, "path": "argparse.py", **texts}
            body = {"action": "edit", "args": args, "reason": "To be drawn"}
            proposal = dev.http("/v1/proposals", dev.agent, body, **{"Idempotency-Key": name})
            url = f"{dev.url}/proposals/{proposal['id']}"
            (took,) = medians_ms([lambda url=url: (page.goto(url), page.evaluate(_A_FRAME))], 5)
            yield at_most(f"{name}, ms", took, 1000)
