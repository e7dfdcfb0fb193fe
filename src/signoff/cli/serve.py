"""Commands that run the gate."""

from __future__ import annotations

import asyncio
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click
import structlog

from signoff.cli import options, render, terminal
from signoff.config.places import config_here, config_or_shop
from signoff.model.errors import SetupError
from signoff.serving import listen
from signoff.worker.logs import configure_logs

if TYPE_CHECKING:
    from signoff.worker.processes import Dev

DEFAULT_PORT = 8400
_PORT = click.IntRange(0, 65535)
_host = click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")


@click.command()
def demo() -> None:
    """Run an example refund from start to finish.

    It uses a real Temporal, ledger, worker and API, and fails if any step goes wrong.
    """
    from signoff.demo import run_demo

    configure_logs("error")
    asyncio.run(run_demo(lambda events: terminal.show(render.events(events))))


@click.command()
@options.config_and_state
@click.option(
    "--port", type=_PORT, help=f"The API's port.  [default: {DEFAULT_PORT}, or any if that is taken]"
)
@click.option("--temporal-port", type=_PORT, default=0, help="Temporal's port.  [default: any free one]")
@click.option("--temporal-ui-port", type=_PORT, help="Serve Temporal's own web pages on this port.")
def dev(
    config: Path | None, state: Path, port: int | None, temporal_port: int, temporal_ui_port: int | None
) -> None:
    """Run the whole gate on this machine, for development.

    It starts Temporal, the ledger, a worker, the API and the inbox, on loopback. If there is no config, it
    gates an example shop.
    """
    from signoff.worker import processes

    configure_logs()
    try:
        listener = listen(DEFAULT_PORT if port is None else port)
    except SetupError:
        if port is not None:
            raise
        listener = listen(0)
    parts = processes.dev(
        config_or_shop(config), state, listener, temporal_port=temporal_port, ui_port=temporal_ui_port
    )
    processes.run_until_stopped(parts, lambda running: click.echo(_welcome(running, config, state)))


def _welcome(running: Dev, config: Path | None, state: Path) -> str:
    access, directory = running.access, running.live.directory
    where = "" if state == Path(".signoff") else f" --state {shlex.quote(str(state))}"
    which = f" --config {shlex.quote(str(config))}" if config else ""
    source = "none here, so the example shop" if access.shop else running.live.config.document.path
    lines = [
        "",
        f"Signoff is ready at {access.url}",
        f"  Config    {source}",
        f"  Temporal  {access.temporal}",
        f"  State     {state}",
        f"  Actions   {', '.join(running.live.actions) or 'none'}",
    ]
    if access.shop:
        lines.append(f"  Shop      {access.shop}/orders  (also /payments, /tickets, /mail)")
    if directory.people:
        lines += ["", "Open the inbox as:"]
        lines += [
            f"  {name:8} {access.url}/signin?dev={access.token(name)}" for name in list(directory.people)[:20]
        ]
    lines += ["", "In another terminal, in this folder, act as:"]
    names = [*directory.services, *directory.people]
    for name in names[:20]:
        roles = ", ".join(sorted(directory.roles_of(name))) or (
            "service" if name in directory.services else "no role"
        )
        lines.append(f"  signoff list --as {shlex.quote(name)}{where}".ljust(36) + f"  # {roles}")
    if access.shop:
        lines += [
            "",
            "Try:",
            "  signoff propose refund order_id=order-1001 amount_minor=48700 currency=RUB \\",
            f'    --reason "Arrived broken" --as agent{where}',
            f"  signoff approve ID --as lead{where}",
        ]
    if names:
        token = f"$(signoff token create {shlex.quote(names[0])}{which}{where})"
        lines += [
            "",
            "For code or curl:",
            f"  export SIGNOFF_URL={access.url}",
            f"  export SIGNOFF_TOKEN={token}",
        ]
    return "\n".join([*lines, ""])


@click.command()
@options.config_and_state
@_host
@click.option("--port", type=_PORT, default=DEFAULT_PORT, show_default=True, help="The port to listen on.")
def api(config: Path | None, state: Path, host: str, port: int) -> None:
    """Run only the HTTP API and the inbox, beside your own Temporal."""
    from signoff.worker import processes

    configure_logs()
    parts = processes.api(config_here(config), state, listen(port, host))
    processes.run_until_stopped(parts, lambda url: structlog.get_logger(__name__).info("api.ready", url=url))


@click.command()
@options.config_and_state
@click.option(
    "--task-queue",
    "queues",
    multiple=True,
    help="Serve this task queue. Repeatable.  [default: the main task queue]",
)
@_host
@click.option("--port", type=_PORT, help="Serve /metrics, /healthz and /readyz on this port.")
def worker(config: Path | None, state: Path, queues: tuple[str, ...], host: str, port: int | None) -> None:
    """Run only a worker, beside your own Temporal."""
    from signoff.worker import processes

    configure_logs()
    parts = processes.worker(config_here(config), state, queues, None if port is None else listen(port, host))
    processes.run_until_stopped(
        parts, lambda served: structlog.get_logger(__name__).info("worker.ready", queues=served)
    )
