"""Resume paused threads from any process, told by Signoff's feed or by its webhook."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from http import HTTPStatus
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from standardwebhooks import Webhook
from standardwebhooks.webhooks import EmptyWebhookSecretError, WebhookVerificationError

from signoff.integrations._tools import AnyGate
from signoff.integrations.langchain._feed import FeedFollower
from signoff.integrations.langchain._leases import IoMode
from signoff.integrations.langchain._pausing import DEFAULT_APP, log, reference_prefix
from signoff.integrations.langchain._threads import Threads
from signoff.model.errors import SignoffError
from signoff.model.views import Event


class Resumer:
    """Resumes the threads of `graph` when their proposals end or are approved. Any number may run at once.

    `gate` must be the identity that proposed. LangGraph saves neither a run's config nor its context, so
    `config` and `context` make them from a thread's id. `on_result` gets that id and each run's output.
    A run that has saved nothing for `takeover_after` seconds is taken for dead.
    """

    def __init__(
        self,
        gate: AnyGate,
        graph: Pregel[Any, Any, Any, Any],
        *,
        app: str = DEFAULT_APP,
        config: Callable[[str], RunnableConfig] | None = None,
        context: Callable[[str], Any] | None = None,
        on_result: Callable[[str, Any], object] | None = None,
        takeover_after: float | timedelta = 300,
    ) -> None:
        saver = getattr(graph, "checkpointer", None)
        if not isinstance(saver, BaseCheckpointSaver):
            raise ValueError("The resumer needs the outermost graph, compiled with its checkpointer.")
        seconds = takeover_after.total_seconds() if isinstance(takeover_after, timedelta) else takeover_after
        if not seconds > 0:
            raise ValueError("`takeover_after` must be more than 0.")
        for name, given in {"config": config, "context": context, "on_result": on_result}.items():
            if not (given is None or callable(given)):
                raise TypeError(f"`{name}` must be a function, which is given the thread's id.")
        self._blocking = Threads(
            gate, graph, saver, reference_prefix(app), config, context, on_result, seconds, IoMode(True)
        )
        self._awaiting = replace(self._blocking, io_mode=IoMode(False))

    def run(
        self,
        *,
        cursor: str | None = None,
        save_cursor: Callable[[str], object] | None = None,
        concurrency: int = 8,
        stop: threading.Event | None = None,
    ) -> None:
        """Follow the feed until `stop` is set, running threads with `invoke`.

        Without a `cursor`, which is the last that `save_cursor` was given, it reads from the feed's start.
        """

        async def follow() -> None:
            follower = FeedFollower(self._blocking, concurrency, cursor)
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(concurrency + 1))
            await follower.follow(save_cursor, (stop or threading.Event()).is_set)

        asyncio.run(follow())

    async def arun(
        self,
        *,
        cursor: str | None = None,
        save_cursor: Callable[[str], object] | None = None,
        concurrency: int = 8,
    ) -> None:
        """`run` with `ainvoke`, until it is cancelled."""
        await FeedFollower(self._awaiting, concurrency, cursor).follow(save_cursor, lambda: False)

    def webhook(self, body: bytes, headers: Mapping[str, str], *, secret: str) -> int:
        """Take one delivery, running its thread with `invoke`. It returns the status to answer with.

        That is 204, 400 or 401, or 503 if the thread needs a later try, for which Signoff delivers again.
        """
        return asyncio.run(_deliver(self._blocking, body, headers, secret))

    async def awebhook(self, body: bytes, headers: Mapping[str, str], *, secret: str) -> int:
        """`webhook` with `ainvoke`."""
        return await _deliver(self._awaiting, body, headers, secret)


async def _deliver(threads: Threads, body: bytes, headers: Mapping[str, str], secret: str) -> int:
    try:
        verifier = Webhook(secret)
    except (ValueError, EmptyWebhookSecretError):
        raise ValueError("`secret` must be the webhook's secret: `whsec_` and base64.") from None
    try:
        event = Event.model_validate(verifier.verify(body, dict(headers))["data"])
    except WebhookVerificationError:
        return HTTPStatus.UNAUTHORIZED.value
    except (ValueError, LookupError, TypeError):
        return HTTPStatus.BAD_REQUEST.value
    try:
        wake = await threads.wake_for(event)
    except SignoffError as error:
        log.warning("Could not read %s, which a webhook told of: %s", event.proposal_id, error)
        return HTTPStatus.SERVICE_UNAVAILABLE.value
    is_done = wake is None or await threads.resume_if_due(wake) == "done"
    return (HTTPStatus.NO_CONTENT if is_done else HTTPStatus.SERVICE_UNAVAILABLE).value
