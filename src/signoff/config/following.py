"""Poll the config and the policy for edits, on threads that nothing else can block."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from signoff.config.live import POLL_SECONDS, LiveConfig

log = structlog.get_logger()


@contextmanager
def following(live: LiveConfig) -> Iterator[None]:
    stopping = threading.Event()

    def keep_polling(poll: Callable[[], object]) -> None:
        while not stopping.wait(POLL_SECONDS):
            try:
                poll()
            except Exception:  # The process counts as out of date until a poll succeeds.
                log.exception("config.poll_failed")

    was_current = True

    def log_a_change() -> None:
        nonlocal was_current
        if (is_current := live.is_current) and not was_current:
            log.info("config.current_again")
        elif was_current and not is_current:
            log.error(
                "config.out_of_date", advice="nothing runs here until both files can be read and are valid"
            )
        was_current = is_current

    # Each poll has its own daemon thread, so a slow read delays neither the others nor shutdown.
    for name, poll in (
        ("config", live.poll),
        ("shadow-policy", live.poll_shadow),
        ("config-age", log_a_change),
    ):
        threading.Thread(target=keep_polling, args=(poll,), name=name, daemon=True).start()
    try:
        yield
    finally:
        stopping.set()
