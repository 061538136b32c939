"""The little that we need of OpenTelemetry, at no cost where no SDK is set up."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self

from ..values.usage import Usage

SCOPE = "agent_pipeline"
_PROVIDER_IN_ENVIRONMENT = "OTEL_PYTHON_TRACER_PROVIDER" in os.environ or "OTEL_PYTHON_METER_PROVIDER" in os.environ
_IDLE_PROVIDERS = ("ProxyTracerProvider", "ProxyMeterProvider", "NoOpTracerProvider", "NoOpMeterProvider")


class Operation:
    """Work in progress, as a context manager. This one records nothing, and its subclass a span."""

    is_recording = False

    def __init__(self, name: str, subject: str, attributes: Mapping[str, Any], is_model: bool) -> None:
        self.attributes: dict[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        pass

    def set(self, attributes: Mapping[str, Any]) -> None:
        """Add those attributes that have a value."""

    def fail(self, error_type: str, description: str | None = None) -> None:
        """Mark the work as failed."""

    def set_usage(self, usage: Usage) -> None:
        self.set(
            {
                "gen_ai.usage.input_tokens": usage.input_tokens,
                "gen_ai.usage.output_tokens": usage.output_tokens,
                "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens or None,
                "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens or None,
                "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens or None,
            }
        )


_in_use: type[Operation] = Operation


def is_enabled() -> bool:
    """Whether anyone could be listening."""
    return _operation_class() is not Operation


def _operation_class() -> type[Operation]:
    global _in_use
    if _in_use is Operation and _has_provider():  # A provider, once set, cannot be unset.
        from .recording import RecordedOperation

        _in_use = RecordedOperation
    return _in_use


def _has_provider() -> bool:
    """A provider cannot be set without the API, so we need not import it."""
    if not ("opentelemetry.trace" in sys.modules or "opentelemetry.metrics" in sys.modules or _PROVIDER_IN_ENVIRONMENT):
        return False
    from opentelemetry import metrics, trace

    providers = trace.get_tracer_provider(), metrics.get_meter_provider()
    return not all(type(provider).__name__.endswith(_IDLE_PROVIDERS) for provider in providers)


def operation(name: str, subject: str, attributes: Mapping[str, Any], *, is_model: bool = False) -> Operation:
    """The span `{name} {subject}`. Only calls to a model count in the metrics, so that no token counts twice."""
    return _operation_class()(name, subject, attributes, is_model)
