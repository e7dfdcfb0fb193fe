"""Take screenshots of the Insights page, on a made-up week: python docs/images/insights.py FOLDER"""

import random
import shutil
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from support.browser import chromium
from support.local import Local
from support.provider import Provider
from support.stack import Stack

ROLES = {"lead": {"daily_budget": 10}, "lead2": {"roles": []}, "everything": {"roles": ["sole_approver"]}}


def a_week(gate, order):
    chance = random.Random(1)
    for _ in range(7):
        for _ in range(chance.randint(8, 14)):
            unsure = gate.unsure(
                order, round(chance.uniform(0.45, 1), 2), chance.randint(1, 4000), action="credit"
            )
            asked = gate.propose(order, chance.randint(6000, 90_000), action="credit", plan="backup")
            gate.advance(chance.choices(["8s", "40s", "3m", "22m", "31m"], [2, 5, 6, 2, 1])[0])
            for proposal in map(gate.get, (unsure, asked)):
                if proposal.status == "pending":
                    decide = gate.approve if chance.random() < 0.85 else gate.reject
                    decide(proposal, "manager" if "support_manager" in proposal.approver_roles else "lead")
            gate.grade(unsure, chance.random() < 0.6, "auditor")
        gate.advance(timedelta(days=1, hours=-gate.local.now.hour))


with tempfile.TemporaryDirectory() as name, Provider() as provider, chromium() as browser:
    folder = Path(name)
    start = (datetime.now(UTC) - timedelta(days=6)).replace(hour=0, minute=0)
    with Local(folder, provider, now=start, people=ROLES) as gate:
        a_week(gate, provider.order())
        ledger = Path(gate.service.ledger._engine.url.database)
        shutil.copytree(ledger.parent, folder / ".signoff")
    stack = Stack(folder, provider)
    with stack.dev:
        for suffix, width, scheme in (("", 1200, "light"), ("-dark", 1200, "dark"), ("-phone", 390, "light")):
            page = browser.new_page(viewport={"width": width, "height": 560}, color_scheme=scheme)
            page.goto(stack.dev_link("operator"))
            page.goto(f"{stack.url}/insights")
            page.screenshot(path=Path(sys.argv[1]) / f"insights{suffix}.png", full_page=True)
