"""One log stream for Signoff, Temporal's SDK and uvicorn, and the export of the hooks' spans."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from opentelemetry import trace
from structlog.typing import EventDict, Processor

from signoff.model.errors import SetupError
from signoff.model.state import AuditEvent, State

log = structlog.get_logger()

_LEVEL_OF_EVENT = {
    "unattended": logging.WARNING,
    "unknown": logging.ERROR,
    "late_success": logging.ERROR,
    "late_failure": logging.ERROR,
    "refused": logging.WARNING,
}
_LOGGED_DATA = (
    "status",
    "code",
    "rule",
    "role",
    "to",
    "cause",
    "via",
    "severity",
    "acting_for",
    "claim",
    "attempt",
    "superseded_by",
    "policy_version",
)


def configure_logs(default_level: str = "info") -> None:
    level = os.environ.get("SIGNOFF_LOG_LEVEL", default_level).upper()
    form = os.environ.get("SIGNOFF_LOG_FORMAT", "text" if sys.stderr.isatty() else "json")
    if level not in logging.getLevelNamesMapping() or form not in ("text", "json"):
        raise SetupError(
            "SIGNOFF_LOG_LEVEL must be debug, info, warning or error; SIGNOFF_LOG_FORMAT, json or text."
        )
    common: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _with_proposal_id,
        *([_for_people] if form == "text" else []),
        structlog.processors.format_exc_info,  # plain: a richer traceback would show local values
    ]
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *common,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
        cache_logger_on_first_use=True,
    )
    renderer: Processor = structlog.processors.JSONRenderer()
    if form == "text":
        plain = structlog.dev.plain_traceback
        renderer = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), exception_formatter=plain, sort_keys=False
        )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=common))
    logging.basicConfig(
        handlers=[handler], level=max(logging.WARNING, logging.getLevelNamesMapping()[level]), force=True
    )
    logging.getLogger("signoff").setLevel(level)


def _with_proposal_id(_: object, __: str, line: EventDict) -> EventDict:
    """The SDK's lines carry the workflow id, which is the proposal's. Lines about no proposal say null."""
    record = line.get("_record")
    about = getattr(record, "temporal_workflow", None) or getattr(record, "temporal_activity", None) or {}
    line.setdefault("proposal_id", about.get("workflow_id"))
    return line


def _for_people(_: object, __: str, line: EventDict) -> EventDict:
    return {name: value for name, value in line.items() if value is not None and name != "policy_version"}


def log_event(state: State | None, event: AuditEvent) -> None:
    """Only Signoff's own words: arguments, comments and replies stay in the ledger."""
    about = {"proposal_id": state.id, "action": state.request.action} if state else {"proposal_id": None}
    data = {name: event.data[name] for name in _LOGGED_DATA if event.data.get(name) is not None}
    name = f"{'proposal' if state else 'gate'}.{event.type}"
    level = (
        logging.ERROR if data.get("severity") == "critical" else _LEVEL_OF_EVENT.get(event.type, logging.INFO)
    )
    log.log(level, name, **about, actor=event.sender.actor, **data)


@contextmanager
def exporting_spans() -> Iterator[None]:
    """Send them to an OpenTelemetry collector, if the environment names one."""
    if not any(os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("ENDPOINT", "TRACES_ENDPOINT")):
        yield
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise SetupError("An OTLP endpoint is set, so install Signoff with its `otel` extra.") from None
    os.environ.setdefault("OTEL_SERVICE_NAME", "signoff")
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        provider.shutdown()
