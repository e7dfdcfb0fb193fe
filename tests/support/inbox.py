"""The inbox without a browser."""

import re
from contextlib import contextmanager

import httpx


@contextmanager
def signed_in(stack, name):
    with httpx.Client(base_url=stack.url, trust_env=False, timeout=90) as client:
        client.get(stack.dev_link(name))
        client.csrf = re.search(r'name="csrf" value="(.+?)"', client.get("/").text)[1]
        yield client


@contextmanager
def browser_of(url, token):
    """Signed in by the form."""
    with httpx.Client(base_url=url, trust_env=False, timeout=90) as client:
        csrf = re.search(r'name="csrf" value="(.+?)"', client.get("/signin").text)[1]
        client.post("/signin", data={"csrf": csrf, "token": token})
        yield client
