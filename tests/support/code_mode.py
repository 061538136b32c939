"""An agent whose model writes the code that a test gives it."""

from agent_pipeline import Agent, ToolCall
from agent_pipeline.testing import ScriptedClient
from agent_providers.code import CodeMode


def coder(*tools, mode=None, history=None, **settings):
    """Its model runs the user's input as code, and answers with what it then reads. `mode` is for `CodeMode`."""

    def reply(ctx):
        last = ctx.messages[-1]
        if last.role == "user":
            return ToolCall("", "run_python", {"code": last.text})
        [result] = last.tool_results
        return f"FAILED {result.text}" if result.is_error else result.text

    client = ScriptedClient(reply, repeat=True)
    stores = [] if history is None else [history]
    return Agent(client, context_providers=[*stores, CodeMode(tools, **mode or {})], **settings)


async def output_of(code, *tools, **settings):
    return (await coder(*tools, **settings).run(code)).text
