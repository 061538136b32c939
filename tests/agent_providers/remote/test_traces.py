"""In a process of its own, since a tracer provider is set once and for all."""

import json

from tests.support.programs import run_python

PROGRAM = """
import asyncio, json
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from agent_pipeline import Agent, ToolCall, tool
from agent_pipeline.testing import ScriptedClient
from agent_providers.a2a import A2AAgent, A2AServer
from agent_providers.mcp import MCPTools, MCPToolServer

exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)

async def main():
    async with MCPToolServer([tool(lambda: "sun", name="look")]).listen() as url, MCPTools.http(url, name="m") as tools:
        inner = Agent(ScriptedClient(*[ToolCall("1", "m-look", {}), "Sunny."] * 2), name="inner", tools=[tools])
        async with A2AServer(inner).listen() as url, A2AAgent(url, name="outer") as outer:
            for _ in range(2):
                await outer.run("Weather?")

asyncio.run(main())
spans = {span.context.span_id: span for span in exporter.get_finished_spans()}

def lineage(span):
    ours = [span.name] if span.instrumentation_scope.name == "agent_pipeline" else []
    return [*(lineage(spans[span.parent.span_id]) if span.parent else ()), *ours]

served = [span for span in spans.values() if span.name == "execute_tool look"]
outer = next(span for span in spans.values() if span.name == "invoke_agent outer")
traces = len({span.context.trace_id for span in served})
print(json.dumps([list(map(lineage, served)), traces, outer.attributes["gen_ai.provider.name"]]))
"""


def test_each_run_is_one_trace_across_a2a_and_mcp():
    lineage = ["invoke_agent outer", "invoke_agent inner", "execute_tool m-look", "execute_tool look"]
    assert json.loads(run_python("-c", PROGRAM)) == [[lineage, lineage], 2, "a2a"]
