"""A PostgreSQL server of the tests' own, on loopback."""

import glob
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from signoff.serving import free_port
from support import until

_WHO = {"user": "nobody"} if os.geteuid() == 0 else {}  # neither it nor PgBouncer runs as root


def postgres_programs():
    for initdb in [
        *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True),
        shutil.which("initdb"),
    ]:
        if initdb and (folder := Path(initdb).resolve().parent).joinpath("postgres").exists():
            return folder
    return pytest.skip("PostgreSQL is not installed (no initdb)")


@contextmanager
def _folder():
    with tempfile.TemporaryDirectory(prefix="signoff-pg-") as folder:
        if _WHO:
            shutil.chown(folder, "nobody")
        yield folder


def _quietly_in(folder):
    return {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **_WHO}


def execute(url, statement):
    """False if the server takes no connections."""
    try:
        connection = psycopg.connect(url, autocommit=True)
    except psycopg.OperationalError:
        return False
    with connection:
        connection.execute(statement)
    return True


class Postgres:
    def __init__(self, port, process):
        self.port, self._process, self.url = port, process, f"postgresql://tests@127.0.0.1:{port}/postgres"

    def execute(self, statement):
        until(lambda: execute(self.url, statement), what="PostgreSQL")

    def new_database(self):
        self.execute(f"CREATE DATABASE {(name := f'ledger_{uuid.uuid4().hex[:8]}')}")
        return self.url.removesuffix("postgres") + name

    def crash(self):
        self._process.send_signal(signal.SIGQUIT)  # at once, with no last checkpoint
        self._process.wait()


@contextmanager
def running_postgres(standby_of=None):
    programs, port = postgres_programs(), free_port()
    make = [programs / "initdb", "-U", "tests", "-A", "trust", "-E", "UTF8", "--no-locale"]
    if standby_of:
        make = [programs / "pg_basebackup", "-d", standby_of.url, "-R", "--checkpoint", "fast"]
    with _folder() as folder:
        subprocess.run([*make, "-D", "data", "--no-sync"], check=True, **_quietly_in(folder))
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", folder]
        server = Postgres(port, subprocess.Popen(command, **_quietly_in(folder)))
        try:
            yield server
        finally:
            server.crash()


@contextmanager
def postgres_server():
    """Yields a function that makes a new database and returns its URL."""
    with running_postgres() as server:
        yield server.new_database


@contextmanager
def pgbouncer(url, mode):
    """Yields the same database's URL through PgBouncer, which has its default settings otherwise."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    program, port, target = program or pytest.skip("pgbouncer is not installed"), free_port(), urlsplit(url)
    with _folder() as folder:
        Path(folder, "users").write_text('"tests" ""\n')
        Path(folder, "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={target.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = users\npool_mode = {mode}\n"
        )
        pooled = f"postgresql://tests@127.0.0.1:{port}{target.path}"
        with subprocess.Popen([program, "ini"], **_quietly_in(folder)) as process:
            try:
                until(lambda: execute(pooled, "SELECT 1"), what="PgBouncer")
                yield pooled
            finally:
                process.kill()
