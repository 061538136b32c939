"""The little that we need of OpenTelemetry, at no cost where no SDK is set up."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ..errors import AgentError

if TYPE_CHECKING:
    from opentelemetry.metrics import Histogram, MeterProvider
    from opentelemetry.trace import Span, Tracer, TracerProvider

    from ..responses import Usage

SCOPE = "agent_pipeline"
# The bucket boundaries that the conventions advise.
_TOKEN_BUCKETS = [4**power for power in range(14)]
_SECOND_BUCKETS = [0.01 * 2**power for power in range(14)]
_METRIC_ATTRIBUTES = (
    "gen_ai.operation.name",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "gen_ai.response.model",
    "error.type",
)
_PROVIDER_IN_ENVIRONMENT = "OTEL_PYTHON_TRACER_PROVIDER" in os.environ or "OTEL_PYTHON_METER_PROVIDER" in os.environ


def is_enabled() -> bool:
    """Whether anyone could be listening. A provider cannot be set without the API, so we need not import it."""
    if not ("opentelemetry.trace" in sys.modules or "opentelemetry.metrics" in sys.modules or _PROVIDER_IN_ENVIRONMENT):
        return False
    from opentelemetry import metrics, trace

    providers = trace.get_tracer_provider(), metrics.get_meter_provider()
    return not all(type(provider).__name__.endswith(_IDLE_PROVIDERS) for provider in providers)


_IDLE_PROVIDERS = ("ProxyTracerProvider", "ProxyMeterProvider", "NoOpTracerProvider", "NoOpMeterProvider")


class Operation:
    """An operation in progress: its span, and what its metrics will say."""

    def __init__(self, span: Span | None, attributes: dict[str, Any]) -> None:
        self._span = span
        self.attributes = attributes

    @property
    def is_recording(self) -> bool:
        return self._span is not None and self._span.is_recording()

    def set(self, attributes: Mapping[str, Any]) -> None:
        if self._span:
            given = _given(attributes)
            self.attributes |= given
            self._span.set_attributes(given)

    def fail(self, error_type: str, description: str | None = None) -> None:
        if self._span:
            from opentelemetry.trace import StatusCode

            self.set({"error.type": error_type})
            self._span.set_status(StatusCode.ERROR, description)

    def set_usage(self, usage: Usage) -> None:
        self.set(
            {
                "gen_ai.usage.input_tokens": usage.input_tokens,
                "gen_ai.usage.output_tokens": usage.output_tokens,
                "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens or None,
                "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens or None,
            }
        )

    def record_metrics(self, seconds: float) -> None:
        from opentelemetry import metrics

        tokens, duration = _histograms(metrics.get_meter_provider())
        labels = {name: self.attributes[name] for name in _METRIC_ATTRIBUTES if name in self.attributes}
        duration.record(seconds, labels)
        for kind in ("input", "output"):
            if (count := self.attributes.get(f"gen_ai.usage.{kind}_tokens")) is not None:
                tokens.record(count, labels | {"gen_ai.token.type": kind})


@contextmanager
def operation(name: str, subject: str, attributes: Mapping[str, Any], *, is_model: bool = False) -> Iterator[Operation]:
    """The span `{name} {subject}`. Only calls to a model count in the metrics, so that no token counts twice."""
    if not is_enabled():
        yield Operation(None, {})
        return
    from opentelemetry import context, trace

    given = _given({"gen_ai.operation.name": name, **attributes})
    kind = trace.SpanKind.CLIENT if is_model else trace.SpanKind.INTERNAL
    span = _tracer(trace.get_tracer_provider()).start_span(f"{name} {subject}".strip(), kind=kind, attributes=given)
    current, start = Operation(span, given), time.perf_counter()
    token = context.attach(trace.set_span_in_context(span))
    try:
        yield current
    except Exception as error:
        # Only our own errors are known to hold no secret.
        current.fail(type(error).__qualname__, str(error) if isinstance(error, AgentError) else None)
        raise
    finally:
        if is_model:
            current.record_metrics(time.perf_counter() - start)
        context.detach(token)
        span.end()


def record_exception(error: Exception) -> None:
    if is_enabled():
        from opentelemetry import trace

        trace.get_current_span().record_exception(error)


def _given(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None and value != ""}


@lru_cache(1)
def _tracer(provider: TracerProvider) -> Tracer:
    return provider.get_tracer(SCOPE)


@lru_cache(1)
def _histograms(provider: MeterProvider) -> tuple[Histogram, Histogram]:
    create = provider.get_meter(SCOPE).create_histogram
    return (
        create("gen_ai.client.token.usage", "{token}", explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS),
        create("gen_ai.client.operation.duration", "s", explicit_bucket_boundaries_advisory=_SECOND_BUCKETS),
    )
