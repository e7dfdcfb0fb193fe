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
    return first, refund(1002, 92_000, "Charged twice for delivery.")


with (
    tempfile.TemporaryDirectory() as folder,
    Process(Path(folder), "dev", "--port", 0),
    chromium() as browser,
):
    access = DevAccess.load(Path(folder) / ".signoff")
    one, two = fill(Gate(access.url, token=access.token("agent")))
    paths = {"queue": "/", "card": f"/proposals/{one.id}", "revise": f"/revise/{one.id}"}
    paths |= {"batch": f"/batch?id={one.id}&id={two.id}", "history": "/?view=history"}
    for suffix, width, scheme in (("", 1200, "light"), ("-dark", 1200, "dark"), ("-phone", 390, "light")):
        page = browser.new_page(viewport={"width": width, "height": 560}, color_scheme=scheme)
        page.goto(f"{access.url}/signin?dev={access.token('lead')}")
        for name, path in paths.items():
            page.goto(access.url + path)
            page.screenshot(path=Path(sys.argv[1]) / f"{name}{suffix}.png", full_page=True)
