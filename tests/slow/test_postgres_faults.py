"""PostgreSQL with a standby, behind PgBouncer, and over a network that goes silent."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from support import until
from support.postgres import pgbouncer, running_postgres
from support.proxy import PostgresProxy, TcpProxy
from support.stack import Stack, signoff_here

from signoff.ledger.store import Ledger
from signoff.model.errors import LedgerDown


@contextmanager
def serving(folder, provider, url):
    stack = Stack(folder, provider, url, actions_from=[])
    with stack.dev:
        yield stack
    assert signoff_here("audit", "verify", cwd=folder).returncode == 0


def refund(gate):
    order = gate.provider.order()
    gate.reaches(gate.approve(gate.propose(order)), "succeeded")
    return order.paid


def readiness(gate):
    answer = gate.http("GET", "/readyz")
    return answer.status_code, answer.json()["ledger"]


@pytest.fixture
def pair():
    """A primary, and a standby that has every commit before that is acknowledged."""
    with running_postgres() as primary:
        database = primary.new_database().rsplit("/", 1)[1]
        with running_postgres(standby_of=primary) as standby:
            primary.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
            primary.execute("SELECT pg_reload_conf()")
            standby.execute("SELECT 1")
            yield primary, standby, database


def test_with_two_hosts_it_follows_a_failover_and_pays_once(tmp_path, provider, pair):
    primary, standby, database = pair
    url = f"postgresql://tests@127.0.0.1:{standby.port},127.0.0.1:{primary.port}/{database}"
    waits, under_way = provider.order(), provider.order(always={"execute": "hang"})
    with serving(tmp_path, provider, url) as gate:
        pending, running = gate.propose(waits), gate.propose(under_way, 100, action="blind")
        until(lambda: under_way.paid)
        primary.crash()
        under_way.release.set()
        assert readiness(gate) == (503, "unreachable")
        standby.execute("SELECT pg_promote()")
        gate.reaches(gate.approve(pending), "succeeded")
        gate.reaches(running, "succeeded")
        until(lambda: readiness(gate) == (200, "ok"))
    assert (waits.paid, under_way.paid, len(under_way.calls["execute"])) == ([48_700], [100], 1)


def test_connections_to_a_standby_are_reported_and_replaced(tmp_path, provider, pair):
    primary, standby, database = pair
    with (
        TcpProxy(primary.port) as address,
        serving(tmp_path, provider, f"postgresql://tests@127.0.0.1:{address.port}/{database}") as gate,
    ):
        address.target_port = standby.port
        address.cut()
        address.accept()
        until(lambda: readiness(gate) == (503, "read-only"))
        until(lambda: gate.dev.lines("ledger.read_only"))
        assert gate.metric("signoff_ledger_read_only") == 1
        assert "read-only" in signoff_here("doctor", cwd=tmp_path).stdout
        address.target_port = primary.port  # the open connections stay with the standby
        assert refund(gate) == [48_700]


def test_it_serves_again_while_its_open_connections_stay_silent(tmp_path, provider, new_database):
    with PostgresProxy(new_database()) as proxy, serving(tmp_path, provider, proxy.url) as gate:
        with ThreadPoolExecutor(8) as pool:  # so that it has many connections
            list(pool.map(refund, [gate] * 8))
        with proxy.silent():
            assert refund(gate) == [48_700]
            until(lambda: readiness(gate) == (200, "ok"))


def test_a_call_that_gets_no_answer_ends_at_its_deadline(new_database):
    with PostgresProxy(new_database()) as proxy, closing(Ledger(proxy.url, call_seconds=1)) as ledger:
        with pytest.raises(LedgerDown, match="no answer in 1 s"), ledger.reading() as reader, proxy.silent():
            reader.connection.exec_driver_sql("SELECT 1")
        with ledger.reading() as reader:
            assert reader.connection.exec_driver_sql("SELECT 1").scalar() == 1


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_it_works_behind_pgbouncer_and_keeps_its_timeouts(tmp_path, provider, new_database, mode):
    with pgbouncer(new_database(), mode) as url:
        with serving(tmp_path, provider, url) as gate, ThreadPoolExecutor(8) as pool:
            assert list(pool.map(refund, [gate] * 16)) == [[48_700]] * 16
            assert gate.dev.lines("ledger.down") == []
        with closing(Ledger(url)) as ledger, ledger.writing() as writer:
            assert writer.connection.exec_driver_sql("SHOW lock_timeout").scalar() == "11s"
