"""Send the hooks' spans to an OpenTelemetry collector, if the environment names one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace

from signoff.model.errors import SetupError


@contextmanager
def exporting_spans() -> Iterator[None]:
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
