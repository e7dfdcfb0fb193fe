"""The stacks that a layer's tests share. They stop with the layer, since even an idle one uses the CPU."""

import pytest

from support.stack import Stack


def _running(folder, provider, ledger):
    stack = Stack(folder, provider, ledger, sweep_every="8s")  # several stand idle for most of the run
    with stack.dev:
        yield stack
    stack.check_clean_ending(stack.dev)


@pytest.fixture(scope="package")
def sqlite_stack(tmp_path_factory, provider):
    yield from _running(tmp_path_factory.mktemp("sqlite"), provider, None)


@pytest.fixture(scope="package")
def postgres_stack(tmp_path_factory, provider, new_database):
    yield from _running(tmp_path_factory.mktemp("postgres"), provider, new_database())


@pytest.fixture(params=["sqlite", "postgres"])
def stack(request):
    """`signoff dev`, once on each kind of ledger."""
    return request.getfixturevalue(f"{request.param}_stack")


@pytest.fixture
def dev(sqlite_stack):
    """`signoff dev`, where the kind of ledger can't matter."""
    return sqlite_stack
