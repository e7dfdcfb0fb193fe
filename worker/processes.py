"""What `signoff dev`, `signoff api` and `signoff worker` each run."""

import asyncio
import gc
import os
import secrets
import signal
import socket
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import TypeVar

import uvloop
from temporalio.client import Client
from temporalio.service import RPCError

from signoff.api import create_app, create_health_app
from signoff.brokers import broker_doors, check_brokers
from signoff.channels.doors import chat_doors
from signoff.config.keys import api_signing_key, signing_old_tokens, write_private
from signoff.config.live import LiveConfig, following
from signoff.config.places import SHOP_CONFIG, DevAccess, make_state
from signoff.inbox import add_inbox
from signoff.ledger import tokens
from signoff.model.envelope import SigningKey
from signoff.model.errors import SetupError, suggest
from signoff.service.core import Service
from signoff.service.door import Door
from signoff.serving import listen, serving
from signoff.worker import restoring
from signoff.worker.assembly import background, connect, converter, open_service
from signoff.worker.doctor import require_the_signer
from signoff.worker.logs import exporting_spans
from signoff.worker.metrics import Metrics
from signoff.worker.temporal_binary import find_temporal
from signoff.worker.temporal_client import TemporalClient
from signoff.worker.temporal_server import TemporalServer, state_lock
from signoff.worker.workers import working

T = TypeVar("T")

_RESTORE_CHECK_SECONDS = 2  # after this an API serves, but leaves claims to workers until the check is done
_LONGEST_STOP_SECONDS = 25  # a step that waits for a ledger that is down would never finish


@dataclass(frozen=True)
class Dev:
    live: LiveConfig
    access: DevAccess


def run_until_stopped(parts: AbstractAsyncContextManager[T], announce: Callable[[T], None]) -> None:
    """The first SIGINT or SIGTERM stops the parts in order; a second ends the process at once."""

    async def run() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        stopping, started = asyncio.Event(), False

        def stop() -> None:
            if stopping.is_set():
                os._exit(1)
            stopping.set()
            loop.call_later(_LONGEST_STOP_SECONDS, os._exit, 1)
            if task and not started:
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop)
        try:
            async with parts as running:
                started = True
                gc.freeze()  # what start-up made stays, so collections needn't look at it
                # Small collections keep pauses short. Only a full one frees a workflow that leaves the cache.
                gc.set_threshold(5_000, 4, 4)
                announce(running)
                await stopping.wait()
        except asyncio.CancelledError:
            if not stopping.is_set():
                raise

    with exporting_spans():
        uvloop.run(run())


@asynccontextmanager
async def dev(
    config: Path,
    state: Path,
    listener: socket.socket,
    *,
    temporal_port: int = 0,
    ui_port: int | None = None,
    shop: bool = False,
) -> AsyncIterator[Dev]:
    async with AsyncExitStack() as stack:
        stack.enter_context(listener)
        lock = await stack.enter_async_context(state_lock(make_state(state)))
        shop_url = (
            await stack.enter_async_context(_example_shop(state)) if shop or config == SHOP_CONFIG else None
        )
        live = LiveConfig(config, state)
        stack.enter_context(following(live))
        live.require_credentials(live.queues, inbox=True)
        check_brokers(live)
        key, settings = api_signing_key(live.config, state), live.settings.temporal
        binary = await find_temporal(live.config.temporal_binary)
        server = TemporalServer(binary, state, lock, temporal_port, ui_port, settings.namespace or "default")
        client = await stack.enter_async_context(server.running())
        client = Client(**(client.config() | {"data_converter": converter(settings)}))
        temporal = TemporalClient(client, settings.task_queue, eager=True)
        service, metrics = await stack.enter_async_context(open_service(live, state, temporal, migrate=True))
        await _start_signing_tokens(service, state, key)
        await stack.enter_async_context(working(service, temporal, live.queues, metrics))

        access = DevAccess(
            f"http://127.0.0.1:{listener.getsockname()[1]}", server.address, shop_url, secrets.token_hex(32)
        )
        await stack.enter_async_context(_doors(service, key, metrics, listener, access.owner))
        write_private(state / DevAccess.FILE, access.dump(), replace=True)
        stack.callback((state / DevAccess.FILE).unlink, missing_ok=True)
        yield Dev(live, access)


@asynccontextmanager
async def _example_shop(state: Path) -> AsyncIterator[str]:
    from signoff.shop.server import create_shop
    from signoff.shop.store import Store

    secret = "whsec_" + secrets.token_hex(24)
    with closing(Store(state / "shop.db")) as store:
        async with serving(create_shop(store, secret), listen(0)) as url:
            os.environ.update(SIGNOFF_SHOP_URL=url, SIGNOFF_SHOP_SECRET=secret)  # its config reads these
            yield url


@asynccontextmanager
async def api(config: Path, state: Path, listener: socket.socket) -> AsyncIterator[str]:
    """Starts without Temporal too: reads and votes still work, and /readyz says what is missing."""
    live = _live(config, state)
    live.require_credentials([], inbox=True)
    check_brokers(live)
    key = api_signing_key(live.config, state)
    temporal = await connect(live.settings.temporal, lazy=True)
    with following(live):
        async with (
            open_service(live, state, temporal) as (service, metrics),
            background(restoring.check(service, temporal)) as checking,
        ):
            await _start_signing_tokens(service, state, key)
            await asyncio.wait([checking], timeout=_RESTORE_CHECK_SECONDS)
            async with _doors(service, key, metrics, listener, lambda _: None) as url:
                yield url


@asynccontextmanager
async def worker(
    config: Path, state: Path, queues: Sequence[str], listener: socket.socket | None
) -> AsyncIterator[list[str]]:
    """Holds no private key: a worker can verify an approval, but can't make one."""
    live = _live(config, state)
    served = list(dict.fromkeys(queues or live.queues[:1]))
    for queue in served:
        if queue not in live.queues:
            raise SetupError(f"No action names the task queue {queue!r}{suggest(queue, live.queues)}")
    live.require_credentials(served)
    async with AsyncExitStack() as stack:
        stack.enter_context(following(live))
        temporal = await connect(live.settings.temporal, lazy=False)
        service, metrics = await stack.enter_async_context(open_service(live, state, temporal))
        await stack.enter_async_context(working(service, temporal, served, metrics))
        if listener:
            await stack.enter_async_context(serving(create_health_app(service, metrics.render), listener))
        yield served


async def reconcile_restored(config: Path, state: Path) -> Counter[str]:
    live = _live(config, state)
    temporal = await connect(live.settings.temporal, lazy=True)
    async with open_service(live, state, temporal) as (service, _):
        try:
            return await restoring.reconcile(service, temporal)
        except (RPCError, RuntimeError) as error:
            raise SetupError(
                f"Everything is paused, but Temporal at {temporal.address} did not answer."
                f" Run this again before you resume. ({error})"
            ) from None


@asynccontextmanager
async def _doors(
    service: Service,
    key: SigningKey,
    metrics: Metrics,
    listener: socket.socket,
    local_tokens: Callable[[str], str | None],
) -> AsyncIterator[str]:
    app = create_app(service, Door(service, key, "api"), metrics.render, local_tokens)
    public_url = service.live.settings.public_url
    on_loopback = ip_address(listener.getsockname()[0]).is_loopback
    https = public_url.startswith("https:") if public_url else not on_loopback
    add_inbox(app, Door(service, key, "inbox"), local_tokens, https=https)
    async with chat_doors(app, service, key), broker_doors(Door(service, key, "broker")) as broker_jobs:
        metrics.note_the_doors(broker_jobs)
        async with serving(app, listener) as url:
            yield url


async def _start_signing_tokens(service: Service, state: Path, key: SigningKey) -> None:
    await service.ledger.read(partial(require_the_signer, service.live, state))
    with signing_old_tokens(service.live.settings, state) as may_sign:
        await service.ledger.write(partial(tokens.set_signer, key=key, may_sign_old_tokens=may_sign))


def _live(config: Path, state: Path) -> LiveConfig:
    live = LiveConfig(config, state)
    if live.settings.ledger is None or live.settings.signing_key is None:
        make_state(state)
    return live
