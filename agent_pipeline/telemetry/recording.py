"""An operation's span and metrics. This is imported only once a provider is set."""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import lru_cache
from types import TracebackType
from typing import Any, Self

from opentelemetry import context, metrics, trace

from ..values.errors import AgentError
from .span import SCOPE, Span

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


class RecordedSpan(Span):
    def __init__(self, name: str, subject: str, attributes: Mapping[str, Any], is_model: bool) -> None:
        self.attributes = _given({"gen_ai.operation.name": name, **attributes})
        self._name = f"{name} {subject}".strip()
        self._is_model = is_model
        self._outcome: dict[str, Any] = {}  # Set on the span in one call, since each takes the SDK's lock.

    def __enter__(self) -> Self:
        kind = trace.SpanKind.CLIENT if self._is_model else trace.SpanKind.INTERNAL
        self._span = _tracer(trace.get_tracer_provider()).start_span(self._name, kind=kind, attributes=self.attributes)
        self.is_recording = self._span.is_recording()
        self._start = time.perf_counter()
        self._token = context.attach(trace.set_span_in_context(self._span))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, Exception):  # Only our own errors are known to hold no secret.
            self.fail(type(error).__qualname__, str(error) if isinstance(error, AgentError) else None)
        if self._outcome:
            self._span.set_attributes(self._outcome)
        if self._is_model:
            self._record_metrics(time.perf_counter() - self._start)
        context.detach(self._token)
        self._span.end()

    def set(self, attributes: Mapping[str, Any]) -> None:
        self._outcome |= (given := _given(attributes))
        self.attributes = self.attributes | given

    def fail(self, error_type: str, description: str | None = None) -> None:
        self.set({"error.type": error_type})
        self._span.set_status(trace.StatusCode.ERROR, description)

    def _record_metrics(self, seconds: float) -> None:
        tokens, duration = _histograms(metrics.get_meter_provider())
        labels = {name: self.attributes[name] for name in _METRIC_ATTRIBUTES if name in self.attributes}
        current = context.get_current()  # Or the SDK looks it up for each value.
        duration.record(seconds, labels, current)
        for kind in ("input", "output"):
            if (count := self.attributes.get(f"gen_ai.usage.{kind}_tokens")) is not None:
                tokens.record(count, labels | {"gen_ai.token.type": kind}, current)


def _given(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None and value != ""}


@lru_cache(1)
def _tracer(provider: trace.TracerProvider) -> trace.Tracer:
    return provider.get_tracer(SCOPE)


@lru_cache(1)
def _histograms(provider: metrics.MeterProvider) -> tuple[metrics.Histogram, metrics.Histogram]:
    create = provider.get_meter(SCOPE).create_histogram
    return (
        create("gen_ai.client.token.usage", "{token}", explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS),
        create("gen_ai.client.operation.duration", "s", explicit_bucket_boundaries_advisory=_SECOND_BUCKETS),
    )
