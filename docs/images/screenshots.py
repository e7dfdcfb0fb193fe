"""Take screenshots of the inbox, on the example shop: python docs/images/screenshots.py FOLDER"""

import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from support.browser import chromium
from support.stack import Process

from signoff import Gate
from signoff.config.places import DevAccess


def fill(agent):
    def refund(order, amount, reason, evidence=()):
        args = {"order_id": f"order-{order}", "amount_minor": amount, "currency": "RUB"}
        return agent.propose("refund", args, key=str(order), reason=reason, evidence=evidence)

    seen = (datetime.now(UTC) - timedelta(hours=3)).isoformat(timespec="seconds")
    evidence = [{"ticket": "ticket-2", "paid_minor": 650_000, "observed_at": seen}]
    first = refund(1001, 48_700, "The teapot arrived cracked, and the customer sent photos.", evidence)
    mail = {"to": ["customer@example.org"], "subject": "Your refund", "body": "Hello,\nit is on its way."}
    agent.propose("send_email", mail, key="mail", reason="Confirm the refund to the customer.")
    agent.propose("close_ticket", {"ticket_id": "ticket-4"}, key="ticket", reason="Answered in ticket-3.")
    refund(1003, 4_200, "Late delivery.")
    refund(1004, 500_000, "The customer asked for everything back.")
    second = refund(1002, 92_000, "Charged twice for delivery.")
    args = {"order_id": "order-1005", "amount_minor": 30_000, "currency": "RUB"}
    steps = [("refund", args), ("send_email", mail)]
    plan = agent.plan(steps, key="plan", reason="Refund the missing item, then tell the customer.")
    options = [{"label": "Refund the newer order", "action": "refund", "args": args}, "Ask the customer"]
    question = agent.ask(
        "Two orders match the complaint. Which one is meant?",
        role="support_lead",
        key="question",
        reason="Both have a teapot, and the ticket names neither.",
        options=options,
        suggestion="Ask the customer",
    )
    notice = agent.notify("14 of 40 tickets are done.", role="support_lead", key="notice")
    unsure = agent.propose(
        "close_ticket",
        {"ticket_id": "ticket-1", "resolution": "duplicate"},
        key="unsure",
        reason="It repeats ticket-2.",
        confidence=0.3,
        doubt="The two tickets name different orders.",
        alternatives=[{"label": "Close it as solved", "args": {"ticket_id": "ticket-1"}}, "Ask the customer"],
    )
    return first, second, {"unsure": unsure, "plan": plan, "question": question, "notice": notice}


with (
    tempfile.TemporaryDirectory() as folder,
    Process(Path(folder), "dev", "--port", 0),
    chromium() as browser,
):
    access = DevAccess.load(Path(folder) / ".signoff")
    one, two, others = fill(Gate(access.url, token=access.token("agent")))
    paths = {"queue": "/", "card": f"/proposals/{one.id}", "revise": f"/revise/{one.id}"}
    paths |= {"batch": f"/batch?id={one.id}&id={two.id}", "history": "/?view=history"}
    paths |= {name: f"/proposals/{made.id}" for name, made in others.items()}
    paths["cover"] = "/cover"
    paths["revise-plan"] = f"/revise/{others['plan'].id}"
    for suffix, width, scheme in (("", 1200, "light"), ("-dark", 1200, "dark"), ("-phone", 390, "light")):
        page = browser.new_page(viewport={"width": width, "height": 560}, color_scheme=scheme)
        page.goto(f"{access.url}/signin?dev={access.token('lead')}")
        for name, path in paths.items():
            page.goto(access.url + path)
            page.screenshot(path=Path(sys.argv[1]) / f"{name}{suffix}.png", full_page=True)
