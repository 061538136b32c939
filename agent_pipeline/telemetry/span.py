"""The little that we need of an OpenTelemetry span."""

from __future__ import annotations

from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self

from ..values.usage import Usage

SCOPE = "agent_pipeline"
"""The name of our tracer, meter and logger."""


class Span:
    """Work in progress, as a context manager. This one records nothing, unlike its subclass `RecordedSpan`."""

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
