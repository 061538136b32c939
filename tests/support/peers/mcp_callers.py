"""Agents for the tests of MCP."""

from agent_pipeline import Agent, ToolCall
from agent_pipeline.testing import ScriptedClient


def calling(name, tools, history=None, /, **arguments):
    """An agent that calls one tool, and answers with its result."""

    def reply(request):
        results = request.messages[-1].tool_results
        return results[0].text if results else ToolCall(f"c{len(request.messages)}", name, arguments)

    providers = [history] if history else []
    return Agent(ScriptedClient(reply, repeat=True), name="caller", tools=[tools], context_providers=providers)
