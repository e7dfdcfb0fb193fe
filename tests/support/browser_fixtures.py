"""A gate with single sign-on and actions of real content, and pages of its inbox."""

import shutil

import pytest
from oidc_provider_mock import run_server_in_thread

from support import content_actions
from support.browser import chromium
from support.stack import Stack


@pytest.fixture(scope="module")
def gate(tmp_path_factory, provider):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")  # for the mock provider, which speaks plain HTTP
        with run_server_in_thread() as identity:
            stack = Stack(tmp_path_factory.mktemp("inbox"), provider)
            stack.issuer = f"http://localhost:{identity.server_port}"
            oidc = {"issuer": stack.issuer, "client_id": "signoff", "client_secret": "for-the-mock"}
            stack.settings |= {"public_url": stack.url, "oidc": oidc}
            shutil.copy(content_actions.__file__, stack.folder)
            stack.settings["actions_from"] = ["content_actions"]
            refunds = list(stack.settings["actions"])
            own = [rule | {"action": refunds} if rule["action"] == "*" else rule for rule in stack.rules]
            stack.rules = [*content_actions.RULES, *own]
            stack.save()
            with stack.dev:
                yield stack
    stack.check_clean_ending(stack.dev)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser, gate):
    """Opens a page as someone. The test fails if the page's scripts or its CSP complained."""
    contexts, complaints = [], []

    def open_as(name, path="/", **options):
        contexts.append(browser.new_context(base_url=gate.url, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("console", lambda line: "Content Security" in line.text and complaints.append(line.text))
        if name:
            page.goto(gate.dev_link(name))
        page.goto(path)
        return page

    yield open_as
    for context in contexts:
        context.close()
    assert complaints == []
