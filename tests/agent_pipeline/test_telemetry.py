"""Each test has a process of its own, since OpenTelemetry's providers can be set only once."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support import vendor_answers
from tests.support.model_server import Raw, Say, failure
from tests.support.programs import run_python

AGENT = """
import asyncio, contextlib, json, sys
from agent_pipeline import Agent, ChatOptions, ModelError

def weather(city: str):
    return "private result"

def broken():
    raise OSError("tool detail")

agent = Agent("openai:gpt-test", name="helper", instructions="private rule", tools=[weather, broken])
agent.options = ChatOptions(temperature=0)
"""
IN_MEMORY = """
from opentelemetry import _logs, metrics, trace
from opentelemetry.sdk._logs import LoggerProvider, export as log_export
from opentelemetry.sdk.metrics import MeterProvider, export as metric_export
from opentelemetry.sdk.trace import TracerProvider, export
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

spans, reader = InMemorySpanExporter(), metric_export.InMemoryMetricReader()
logs = log_export.InMemoryLogRecordExporter()
trace.set_tracer_provider(TracerProvider())
trace.get_tracer_provider().add_span_processor(export.SimpleSpanProcessor(spans))
metrics.set_meter_provider(MeterProvider([reader]))
_logs.set_logger_provider(LoggerProvider())
_logs.get_logger_provider().add_log_record_processor(log_export.SimpleLogRecordProcessor(logs))

async def main():
    with trace.get_tracer("app").start_as_current_span("request") as request, contextlib.suppress(ModelError):
        if sys.argv[1] == "whole":
            await agent.run("private question", session="s")
        else:
            async with agent.stream("private question", session="s") as stream:
                async for _ in stream:
                    assert trace.get_current_span() is request

asyncio.run(main())
ended = spans.get_finished_spans()
names = {span.context.span_id: span.name for span in ended}
print(json.dumps({
    "spans": [json.loads(s.to_json()) | {"parent": s.parent and names[s.parent.span_id]} for s in ended],
    "metrics": json.loads(reader.get_metrics_data().to_json())["resource_metrics"][0]["scope_metrics"],
    "events": [json.loads(log.to_json()) for log in logs.get_finished_logs()],
}))
"""
CALLS = Say(calls=[("weather", {"city": "private city"}, "c1"), ("broken", {})])


def record(model, way, capture=""):
    environment = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": capture}
    return json.loads(run_python("-c", AGENT + IN_MEMORY, way, model=model, **environment))


@pytest.mark.parametrize("way", ["whole", "streamed"])
def test_spans_nest_and_carry_usage_but_no_content(model, way):
    recorded = record(model.script(CALLS, "private answer"), way)
    assert sorted((span["name"], span["parent"]) for span in recorded["spans"]) == [
        ("chat gpt-test", "invoke_agent helper"),
        ("chat gpt-test", "invoke_agent helper"),
        ("execute_tool broken", "invoke_agent helper"),
        ("execute_tool weather", "invoke_agent helper"),
        ("invoke_agent helper", "request"),
        ("request", None),
    ]
    spans = {span["name"]: span for span in recorded["spans"]}
    assert spans["chat gpt-test"]["kind"] == "SpanKind.CLIENT"
    expected = {
        "chat gpt-test": {
            "provider.name": "openai",
            "request.temperature": 0,
            "usage.input_tokens": 10,
            "response.finish_reasons": ["stop"],
        },
        "invoke_agent helper": {
            "agent.name": "helper",
            "conversation.id": "s",
            "usage.input_tokens": 20,
            "usage.output_tokens": 10,
        },
        "execute_tool weather": {"tool.name": "weather", "tool.call.id": "c1"},
    }
    for name, attributes in expected.items():
        assert {key: spans[name]["attributes"][f"gen_ai.{key}"] for key in attributes} == attributes
    assert spans["execute_tool broken"]["status"]["status_code"] == "ERROR"
    assert spans["execute_tool broken"]["events"][0]["attributes"]["exception.message"] == "tool detail"
    points = {m["name"]: m["data"]["data_points"] for scope in recorded["metrics"] for m in scope["metrics"]}
    tokens = {point["attributes"]["gen_ai.token.type"]: point["sum"] for point in points["gen_ai.client.token.usage"]}
    assert tokens == {"input": 20, "output": 10}
    assert [point["count"] for point in points["gen_ai.client.operation.duration"]] == [2]
    assert "private" not in json.dumps(recorded)


def test_a_failed_run_is_marked_and_keeps_its_usage(model):
    *_, chat, agent, _ = record(model.script(CALLS, failure(401)), "streamed")["spans"]
    assert chat["attributes"]["error.type"] == agent["attributes"]["error.type"] == "AuthenticationError"
    assert (agent["status"]["status_code"], agent["attributes"]["gen_ai.usage.input_tokens"]) == ("ERROR", 10)


@pytest.mark.parametrize(
    ("capture", "on_spans", "in_events"),
    [("true", True, False), ("SPAN_AND_EVENT", True, True), ("EVENT_ONLY", False, True), ("NO_CONTENT", False, False)],
)
def test_content_is_recorded_where_the_variable_asks(model, capture, on_spans, in_events):
    recorded = record(model.script(CALLS, "private answer"), "whole", capture)
    for word in ("question", "rule", "city", "result", "answer"):
        assert (f"private {word}" in json.dumps(recorded["spans"])) == on_spans
        assert (f"private {word}" in json.dumps(recorded["events"])) == in_events


def test_each_client_of_a_fallback_has_its_own_span(model):
    fallback = """
import os
from agent_pipeline import FallbackClient
from agent_providers.anthropic import AnthropicClient
agent = Agent(FallbackClient(["openai:gpt-test", AnthropicClient("other", base_url=os.environ["OPENAI_BASE_URL"])]))
"""
    body, _ = vendor_answers.anthropic(vendor_answers.Answer("ok"))
    model.script(failure(401), Raw([json.dumps(body).encode()]))
    *chats, _, _ = json.loads(run_python("-c", AGENT + fallback + IN_MEMORY, "whole", model=model))["spans"]
    keys = "gen_ai.provider.name", "error.type", "gen_ai.usage.input_tokens", "server.address", "server.port"
    assert [[chat["name"], *map(chat["attributes"].get, keys)] for chat in chats] == [
        ["chat gpt-test", "openai", "AuthenticationError", None, "127.0.0.1", model.server_port],
        ["chat other", "anthropic", None, 10, "127.0.0.1", model.server_port],
    ]
    assert [
        count for name, count in chats[1]["attributes"].items() if "cache_read" not in name and "cache" in name
    ] == [1]


def test_without_an_sdk_not_even_the_api_is_imported(model):
    program = AGENT + "agent.run_sync('go'); print([name for name in sys.modules if 'opentelemetry' in name])"
    assert run_python("-c", program, model=model.script(CALLS, "ok")) == "[]\n"


OVER_OTLP = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export

trace.set_tracer_provider(TracerProvider())
trace.get_tracer_provider().add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter(sys.argv[1])))
agent.run_sync("go")
"""


def test_spans_arrive_over_otlp(model):
    spans = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            spans.extend(request.resource_spans[0].scope_spans[0].spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1/traces"
        run_python("-c", AGENT + OVER_OTLP, url, model=model.script(CALLS, "ok"))
        server.shutdown()
    *children, root = spans
    assert (root.name, [span.parent_span_id for span in children]) == ("invoke_agent helper", [root.span_id] * 4)
