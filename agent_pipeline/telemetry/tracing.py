"""Opens spans, at no cost where no OpenTelemetry SDK is set up."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

from .span import Span

_PROVIDER_IN_ENVIRONMENT = "OTEL_PYTHON_TRACER_PROVIDER" in os.environ or "OTEL_PYTHON_METER_PROVIDER" in os.environ
_IDLE_PROVIDERS = ("ProxyTracerProvider", "ProxyMeterProvider", "NoOpTracerProvider", "NoOpMeterProvider")


_in_use: type[Span] = Span


def is_telemetry_enabled() -> bool:
    """Whether anyone could be listening."""
    return _span_class() is not Span


def _span_class() -> type[Span]:
    global _in_use
    if _in_use is Span and _has_provider():  # A provider, once set, cannot be unset.
        from .recording import RecordedSpan

        _in_use = RecordedSpan
    return _in_use


def _has_provider() -> bool:
    """A provider cannot be set without the API, so we need not import it."""
    if not ("opentelemetry.trace" in sys.modules or "opentelemetry.metrics" in sys.modules or _PROVIDER_IN_ENVIRONMENT):
        return False
    from opentelemetry import metrics, trace

    providers = trace.get_tracer_provider(), metrics.get_meter_provider()
    return not all(type(provider).__name__.endswith(_IDLE_PROVIDERS) for provider in providers)


def operation(name: str, subject: str, attributes: Mapping[str, Any], *, is_model: bool = False) -> Span:
    """The span `{name} {subject}`. Only calls to a model count in the metrics, so that no token counts twice."""
    return _span_class()(name, subject, attributes, is_model)


def embeddings_span(model: str, provider: str) -> Span:
    """The span that an embedder opens around each call of its model."""
    attributes = {"gen_ai.request.model": model, "gen_ai.provider.name": provider}
    return operation("embeddings", model, attributes, is_model=True)
