"""What telemetry adds to a run with tools, and how much of that the bare SDK takes for the same spans and metrics."""

import argparse
import asyncio
import multiprocessing
from statistics import median
from typing import Any

from .overhead import make_agent, running
from .peers.processes import scripted_server
from .peers.worker import cpu_ms_each, expect

ENDED: list[Any] = []
MODEL_LABELS = ("gen_ai.operation.name", "gen_ai.provider.name", "gen_ai.request.model", "gen_ai.response.model")


def providers() -> tuple[Any, Any]:
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult

    class KeepingTheLastRun(SpanExporter):
        def export(self, spans: Any) -> SpanExportResult:
            ENDED[:] = *ENDED[-5:], *spans
            return SpanExportResult.SUCCESS

    tracing = TracerProvider()
    tracing.add_span_processor(SimpleSpanProcessor(KeepingTheLastRun()))
    return tracing, MeterProvider([InMemoryMetricReader()])


def turn_on_sdk() -> None:
    from opentelemetry import metrics, trace

    tracing, metering = providers()
    trace.set_tracer_provider(tracing)
    metrics.set_meter_provider(metering)


def by_hand(spans: list[tuple[str, Any, dict[str, Any]]]) -> dict[str, Any]:
    """Middleware that hands ready-made spans and metrics to the SDK, at the moments at which the agent would."""
    from opentelemetry import context, trace

    tracing, metering = providers()
    tracer, meter = tracing.get_tracer("bare"), metering.get_meter("bare")
    tokens = meter.create_histogram("tokens", explicit_bucket_boundaries_advisory=[4**n for n in range(14)])
    duration = meter.create_histogram("seconds", explicit_bucket_boundaries_advisory=[2**n / 100 for n in range(14)])

    def middleware(operation: str) -> Any:
        name, kind, attributes = next(span for span in spans if span[0].startswith(operation))
        labels = {key: attributes.get(key) for key in MODEL_LABELS}
        values = [(duration, labels), *((tokens, labels | {"gen_ai.token.type": way}) for way in ("input", "output"))]

        async def traced(ctx: Any, call_next: Any) -> Any:
            span = tracer.start_span(name, kind=kind, attributes=attributes)
            token = context.attach(trace.set_span_in_context(span))
            result = await call_next(ctx)
            for histogram, dimensions in values if operation == "chat" else ():
                histogram.record(10, dimensions)
            context.detach(token)
            span.end()
            return result

        return traced

    levels = {"middleware": "invoke_agent", "chat_middleware": "chat", "function_middleware": "execute_tool"}
    return {level: [middleware(operation)] for level, operation in levels.items()}


def one_round(port: int, seconds: float, copied: list[Any] | None = None) -> tuple[float, list[Any]]:
    """The CPU time of a run, and its spans."""

    async def measure() -> float:
        ENDED.clear()
        await (action := running(make_agent(port, **by_hand(copied) if copied else {})))()
        return await cpu_ms_each(action, seconds)

    return asyncio.run(measure()), [(span.name, span.kind, dict(span.attributes)) for span in ENDED]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true")
    rounds, seconds = (1, 0) if parser.parse_args().smallest else (101, 0.1)
    fresh, samples = multiprocessing.get_context("spawn"), []
    # A global provider cannot be unset, so a process with one and a process without take turns.
    with scripted_server() as port, fresh.Pool(1) as off, fresh.Pool(1, turn_on_sdk) as on:
        for _ in range(rounds):
            plain, no_spans = off.apply(one_round, (port, seconds))
            ours, our_spans = on.apply(one_round, (port, seconds))
            bare, bare_spans = off.apply(one_round, (port, seconds, our_spans))
            expect([len(no_spans), len(our_spans), len(bare_spans)], [0, 6, 6])
            samples.append((plain, ours - plain, bare - plain, (ours - bare) / plain))
    plain, added, by_sdk, own_share = map(median, zip(*samples, strict=True))
    print(f"A run with tools: {plain:.2f} ms. Telemetry adds {added:.2f} ms, and the bare SDK {by_sdk:.2f} ms.")
    print(f"Our own share: {own_share:.2f} of the plain run.")


if __name__ == "__main__":
    main()
