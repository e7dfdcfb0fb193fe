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

import psycopg
import pytest

from signoff.serving import free_port
from support import until


def postgres_programs():
    for initdb in [
        *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True),
        shutil.which("initdb"),
    ]:
        if initdb and (folder := Path(initdb).resolve().parent).joinpath("postgres").exists():
            return folder
    return pytest.skip("PostgreSQL is not installed (no initdb)")


@contextmanager
def postgres_server():
    """Yields a function that makes a new database and returns its URL."""
    programs, port = postgres_programs(), free_port()
    who = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="signoff-pg-") as folder:
        if who:
            shutil.chown(folder, "nobody")
        quiet = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **who}
        initdb = [
            programs / "initdb",
            "-D",
            "data",
            "-U",
            "tests",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
        subprocess.run(initdb, check=True, **quiet)
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", folder]
        address = f"postgresql://tests@127.0.0.1:{port}"

        def new_database():
            name = f"ledger_{uuid.uuid4().hex[:8]}"
            try:
                with psycopg.connect(f"{address}/postgres", autocommit=True) as connection:
                    connection.execute(f"CREATE DATABASE {name}")
            except psycopg.OperationalError:
                return None
            return f"{address}/{name}"

        with subprocess.Popen(command, **quiet) as server:
            try:
                yield lambda: until(new_database, what="PostgreSQL")
            finally:
                server.send_signal(signal.SIGQUIT)  # at once, with no last checkpoint
