"""The processes of a run: PostgreSQL, Temporal, two APIs and two workers, all on loopback."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psycopg
from support.postgres import postgres_programs
from support.proxy import reserve_port
from support.stack import Stack, environment

from chaos import script
from signoff.config.files import load_config
from signoff.config.keys import api_signing_key
from signoff.worker import kill_with_parent
from signoff.worker.temporal_binary import find_temporal
from signoff.worker.temporal_server import TemporalServer

_PATIENCE_SECONDS = 180
_TESTS = str(Path(__file__).parents[1])


class Broken(Exception):
    """The run can't go on."""


async def until(condition, what, seconds=_PATIENCE_SECONDS, every=0.1):
    deadline = time.monotonic() + seconds
    while not (answer := await asyncio.to_thread(condition)):
        if time.monotonic() > deadline:
            raise Broken(f"waited {seconds} s for {what}")
        await asyncio.sleep(every)
    return answer


class Process:
    """In a session of its own, and on a tether, so that it ends with the run even if that is killed."""

    def __init__(self, name, command, folder):
        self.name, self.command, self.folder = name, [str(word) for word in command], folder
        self.log_path, self.popen, self._log_start = folder / f"{name}.log", None, 0

    def start(self):
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self.popen = self._spawn(stdout=log, stderr=log, start_new_session=True)

    def _spawn(self, **options):
        path = os.pathsep.join(filter(None, [_TESTS, os.environ.get("PYTHONPATH")]))
        command = [sys.executable, "-I", "-S", kill_with_parent.__file__, *self.command]
        env = environment(PYTHONPATH=path)
        return subprocess.Popen(command, cwd=self.folder, stdin=subprocess.PIPE, env=env, **options)

    def kill(self):
        if popen := self.popen:
            with suppress(ProcessLookupError):
                os.killpg(popen.pid, signal.SIGKILL)
            self.popen = None
            popen.communicate()

    def lines(self):
        """What it has logged since it last started."""
        with self.log_path.open("rb") as log:
            log.seek(self._log_start)
            return [json.loads(line) for line in log if line.startswith(b"{") and line.endswith(b"}\n")]

    def is_ready(self):
        return any(line["event"] in ("api.ready", "worker.ready") for line in self.lines())


class Postgres(Process):
    def __init__(self, folder, home, port):
        programs, self._home = postgres_programs(), home
        self._who = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
        if self._who:
            shutil.chown(home, "nobody")
        initdb = [programs / "initdb", "-D", "data", "-U", "chaos", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*initdb, "--no-locale", "-N"], cwd=home, check=True, capture_output=True, **self._who)
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", home]
        super().__init__("postgres", command, folder)
        self.url = f"postgresql://chaos@127.0.0.1:{port}/postgres"

    def _spawn(self, **options):
        return subprocess.Popen(self.command, cwd=self._home, **self._who, **options)

    def kill(self):
        """An immediate shutdown: no checkpoint, so the next start recovers from the write-ahead log."""
        if popen := self.popen:
            self.popen = None
            popen.send_signal(signal.SIGQUIT)
            popen.wait()

    def is_ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url, connect_timeout=5):
            return True
        return False


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.processes = folder, []

    async def start(self, provider, network, guard_off):
        folder, temporal_port, ports = self.folder, self._port(), [self._port(), self._port()]
        home = self.enter_context(tempfile.TemporaryDirectory(prefix="signoff-pg-"))
        command = TemporalServer(await find_temporal(), folder, -1, temporal_port)._command()
        self.temporal = self._own(Process("temporal", command, folder))
        self.temporal.start()
        self.postgres = self._own(Postgres(folder, home, self._port()))
        await self.revive(self.postgres)

        network.start(self.postgres.url, provider.server_port)
        actions = script.actions(provider.url, network.execute_url)
        settings = {"actions": actions, "actions_from": [], "sweep_every": "5s"}
        temporal = {"address": f"127.0.0.1:{temporal_port}"}
        self.project = Stack(folder, provider, network.postgres.url, temporal=temporal, **settings)
        self.project.rules = script.rules()
        self.project.save()
        api_signing_key(load_config(folder / "signoff.yaml"), self.project.state)  # one for both APIs

        signoff = [sys.executable, "-m", "signoff"]
        launcher = [sys.executable, "-m", "chaos.unguarded", guard_off] if guard_off else signoff
        self.urls = [f"http://127.0.0.1:{port}" for port in ports]
        self.apis = [
            self._own(Process(f"api-{n}", [*signoff, "api", "--port", port], folder))
            for n, port in enumerate(ports)
        ]
        self.workers = [self._own(Process(f"worker-{n}", [*launcher, "worker"], folder)) for n in range(2)]
        await self.revive(*self.apis, *self.workers)
        await until(self._serves, "/readyz", every=0.3)

    async def revive(self, *processes):
        """PostgreSQL comes first, since nothing of Signoff starts without its ledger."""
        if self.postgres in processes:
            self.postgres.start()
            await until(self.postgres.is_ready, "PostgreSQL")
        others = [process for process in processes if process is not self.postgres]
        for process in others:
            process.start()
        for process in others:
            await until(self._serves if process is self.temporal else process.is_ready, process.name)

    async def watch(self):
        while True:
            for process in self.processes:
                if process.popen and (code := process.popen.poll()) is not None:
                    raise Broken(f"{process.name} ended by itself, with {code}; see {process.log_path}")
            await asyncio.sleep(0.5)

    def _serves(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.urls[0]}/readyz", trust_env=False, verify=False).status_code == 200
        return False

    def _own(self, process):
        self.processes.append(process)
        self.callback(process.kill)
        return process

    def _port(self):
        """Stays bound where Linux lets us, so that no stranger gets the port while its server is down."""
        holder, port = reserve_port()
        self.callback(holder.close)
        return port
