"""Debian's Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)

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
