"""Pass OpenTelemetry's trace context from the requester to the provider, with or without an SDK."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_W3C = TraceContextTextMapPropagator()  # Baggage is not propagated, because providers shouldn't see it.
_SHAPES = {"traceparent": r"00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}", "tracestate": r"[ -~]{1,512}"}


def usable(given: object) -> dict[str, str] | None:
    """A context that is malformed is dropped, as the standard says."""
    sent = given if isinstance(given, dict) else {}
    kept = {
        name: str(sent[name])
        for name, shape in _SHAPES.items()
        if re.fullmatch(shape, str(sent.get(name, "")))
    }
    return kept if "traceparent" in kept else None


def headers() -> dict[str, str]:
    found: dict[str, str] = {}
    _W3C.inject(found)
    return found


@contextmanager
def hook_span(hook: str, parent: Mapping[str, str] | None, proposal_id: str, action: str) -> Iterator[None]:
    """The span records no exception, because its text might hold a sensitive value."""
    with trace.get_tracer("signoff").start_as_current_span(
        f"signoff.{hook}",
        context=_W3C.extract(parent or {}, Context()),
        attributes={"signoff.proposal_id": proposal_id, "signoff.action": action},
        record_exception=False,
        set_status_on_exception=False,
    ):
        yield
