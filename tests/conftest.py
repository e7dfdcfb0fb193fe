import gc
import os
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

pytest.register_assert_rewrite("support")

from support.local import Local, SharedLocal  # noqa: E402
from support.postgres import postgres_server  # noqa: E402
from support.provider import Provider  # noqa: E402

from signoff import SignoffError  # noqa: E402

gc.set_threshold(50_000, 10, 10)  # the frameworks make a large heap, and each full collection walks it
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Hypothesis also draws on the constants of imported modules, so its examples would depend on earlier tests.
providers._get_local_constants = lambda: providers._local_constants


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("SIGNOFF_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"SIGNOFF_NO_SKIPS is set, but: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def provider():
    with Provider() as running:
        yield running


@pytest.fixture
def order(provider):
    return provider.order()


@pytest.fixture(scope="session")
def new_database():
    with postgres_server() as make:
        yield make


@pytest.fixture
def make_local(tmp_path, provider):
    """A `LocalGate` on the same project, with these rules first. Its ledger must verify at the end."""
    with ExitStack() as started:
        yield lambda *rules, **settings: started.enter_context(Local(tmp_path, provider, rules, **settings))


@pytest.fixture
def local(make_local):
    return make_local()


@pytest.fixture(scope="module")
def shared(tmp_path_factory, provider):
    """One `LocalGate` for a file's tests, with the project's Python actions too. Its ledger must verify."""
    folder = tmp_path_factory.getbasetemp() / "shared"  # a process imports those actions only once
    folder.mkdir(exist_ok=True)
    with SharedLocal(folder, provider) as running:
        yield running


@pytest.fixture
def refused():
    @contextmanager
    def expect(code):
        with pytest.raises(SignoffError) as caught:
            yield caught
        assert caught.value.code == code, caught.value

    return expect


def pytest_collection_modifyitems(items):
    """The longest file goes first, so that no core is idle at the end."""
    items.sort(key=lambda item: item.path.name != "test_simulation.py")
