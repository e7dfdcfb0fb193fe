"""A real Temporal dev server on a file in the state folder, started, watched and stopped by Signoff."""

import asyncio
import fcntl
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from time import monotonic

import structlog
from temporalio.api.workflowservice.v1 import UpdateNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

from signoff.config.places import DevAccess
from signoff.model.errors import SetupError
from signoff.serving import LOOPBACK_IP, free_port, listen
from signoff.worker import kill_with_parent
from signoff.worker.assembly import background, runtime

log = structlog.get_logger()

_RETENTION = timedelta(days=30)
_START_SECONDS = 90
_LOCK_SECONDS = 5
# Durable at every commit, and several times as fast as the defaults, which are sized for a cluster.
_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL")
_TUNING = (
    "history.transferProcessorMaxPollRPS=1000",
    "history.timerProcessorMaxPollRPS=1000",
    'history.timerProcessorMaxTimeShift="100ms"',
    "system.enableActivityEagerExecution=true",
    "system.forceSearchAttributesCacheRefreshOnRead=false",
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
)
_GO = {"GOGC": "300"}  # its heap is small, so by default it is collected several times a second


@asynccontextmanager
async def state_lock(state: Path) -> AsyncIterator[int]:
    """Two servers would open one file without complaint, and runs would then stall."""
    with (state / DevAccess.LOCK).open("w") as file:
        deadline = monotonic() + _LOCK_SECONDS  # the server of a killed predecessor may need a moment to go
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if monotonic() > deadline:
                    raise SetupError(
                        f"Another `signoff dev` is using {state}; stop it, or pass another --state."
                    ) from None
                await asyncio.sleep(0.05)
        yield file.fileno()


@dataclass
class TemporalServer:
    binary: str
    state: Path
    lock: int
    port: int = 0
    ui_port: int | None = None
    namespace: str = "default"
    _process: subprocess.Popen[bytes] | None = None

    @property
    def address(self) -> str:
        return f"{LOOPBACK_IP}:{self.port}"

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Client]:
        for port in filter(None, (self.port, self.ui_port)):
            listen(port).close()  # or we would take whatever has the port for our own server
        self.port = self.port or free_port()
        try:
            client = await self._start()
            async with background(self._restart_when_it_dies()):
                yield client
        finally:
            self._stop()

    def _command(self) -> list[str]:
        command = [self.binary, "server", "start-dev", "--ip", LOOPBACK_IP, "--port", str(self.port)]
        command += [
            "--db-filename",
            str(self.state.absolute() / "temporal.db"),
            "--namespace",
            self.namespace,
        ]
        command += ["--ui-port", str(self.ui_port)] if self.ui_port else ["--headless"]
        command += [word for pragma in _PRAGMAS for word in ("--sqlite-pragma", pragma)]
        return command + [word for value in _TUNING for word in ("--dynamic-config-value", value)]

    async def _start(self) -> Client:
        log_path, deadline = self.state / "temporal.log", monotonic() + _START_SECONDS
        self._process = process = self._spawn(log_path)
        while process.poll() is None and monotonic() < deadline:
            with suppress(OSError, RuntimeError, RPCError):
                return await self._connect()
            await asyncio.sleep(0.05)
        tail = "\n".join(log_path.read_text(errors="replace").splitlines()[-5:])
        raise SetupError(f"Temporal did not start. The end of {log_path}:\n{tail}")

    def _spawn(self, log_path: Path) -> subprocess.Popen[bytes]:
        with log_path.open("wb") as output:
            return subprocess.Popen(
                [sys.executable, "-I", "-S", kill_with_parent.__file__, *self._command()],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[self.lock],
                start_new_session=True,  # so that Ctrl-C stops the worker first
                env=_GO
                | {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")},
            )

    async def _connect(self) -> Client:
        _, probe = await asyncio.open_connection(LOOPBACK_IP, self.port)
        probe.close()
        client = await Client.connect(self.address, namespace=self.namespace, runtime=runtime())
        request = UpdateNamespaceRequest(namespace=self.namespace)
        request.config.workflow_execution_retention_ttl.FromTimedelta(_RETENTION)
        await client.workflow_service.update_namespace(request, timeout=timedelta(seconds=5))
        return client

    async def _restart_when_it_dies(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            if self._process is None or self._process.poll() is not None:
                log.error("temporal.died", remedy="starting it again")
                self._stop()
                try:
                    await self._start()
                except SetupError as error:
                    log.error("temporal.not_started", cause=str(error))
                    self._stop()

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is None or process.stdin is None:
            return
        process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        # The server's watcher may have been killed before the server.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
