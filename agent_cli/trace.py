"""`--trace`: a tracer just large enough to draw a tree, so that the plain install needs no OpenTelemetry SDK."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, Self

from opentelemetry import trace
from rich.text import Text
from rich.tree import Tree

from agent_pipeline.kit import SCOPE

from . import terminal


class _TimedSpan(trace.NonRecordingSpan):
    def __init__(self, name: str) -> None:
        super().__init__(trace.INVALID_SPAN_CONTEXT)
        self.name = name
        self.children: list[_TimedSpan] = []
        self._attributes: dict[str, Any] = {}
        self._start = self._end = time.perf_counter()

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self._attributes.update(attributes)

    def end(self, end_time: int | None = None) -> None:
        self._end = time.perf_counter()

    def tree(self) -> Tree:
        label = Text.assemble(terminal.one_line(self.name), (f"  {(self._end - self._start) * 1000:,.0f} ms", "cyan"))
        read, written = (self._attributes.get(f"gen_ai.usage.{kind}_tokens") for kind in ("input", "output"))
        if read is not None:
            label.append(f"  {read} tokens in, {written or 0} out", "dim")
        if failure := self._attributes.get("error.type"):
            label.append(f"  {failure}", "red")
        tree = Tree(label)
        tree.children = [child.tree() for child in self.children]
        return tree


class Trace(trace.TracerProvider, trace.NoOpTracer):
    def __init__(self) -> None:
        self._roots: list[_TimedSpan] = []

    @classmethod
    def start(cls) -> Self:
        trace.set_tracer_provider(provider := cls())
        return provider

    def get_tracer(self, instrumenting_module_name: str, *args: Any, **kwargs: Any) -> trace.Tracer:
        return self if instrumenting_module_name == SCOPE else trace.NoOpTracer()

    def start_span(self, name: str, *args: Any, **kwargs: Any) -> trace.Span:
        span, parent = _TimedSpan(name), trace.get_current_span()
        (parent.children if isinstance(parent, _TimedSpan) else self._roots).append(span)
        return span

    def print(self) -> None:
        """Print the spans since the last time."""
        while self._roots:
            terminal.aside.print(self._roots.pop(0).tree())
