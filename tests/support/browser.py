"""Debian's Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)

PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}
_NO_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@contextmanager
def chromium():
    program = (
        shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not on PATH")
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_NO_NETWORK)
        try:
            yield browser
        finally:
            browser.close()


def click(page, name):
    page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name, exact=True)).click()


def confirm(page, label, consequence):
    step = page.locator("details.confirm", has=page.get_by_text(f"{label}…", exact=True))
    expect(step.get_by_role("button")).to_be_hidden()
    step.locator("summary").click()
    expect(step).to_contain_text(consequence)
    step.get_by_role("button").click()


def card(proposal):
    return f"/proposals/{proposal.id}"


def accessibility_findings(page):
    return [(each["id"], each["nodes"][0]["html"]) for each in Axe().run(page).response["violations"]]
