"""One contender, which runs a loop of tool calls for each line on standard input. The time is that of the host."""

import asyncio
import json
import sys
import time

LOOP = "total = 0\nfor n in range({calls}):\n    total += {call}\nreturn total"


async def double(number: int) -> int:
    return 2 * number


def ours():
    from agent_pipeline import Agent, ToolCall
    from agent_pipeline.testing import ScriptedClient
    from agent_providers.code import CodeMode

    mode = CodeMode([double])

    async def run(calls):
        code = LOOP.format(calls=calls, call="await double(number=n)")
        client = ScriptedClient(ToolCall("1", "run_python", {"code": code}), "Done.")
        response = await Agent(client, context_providers=[mode]).run("Add them up.")
        return response.messages[1].tool_results[0].text

    return run


def fastmcp():
    from fastmcp import FastMCP
    from fastmcp.experimental.transforms.code_mode import CodeMode

    server = FastMCP("sums", tools=[double], transforms=[CodeMode(max_tool_calls=None)])

    async def run(calls):
        code = LOOP.format(calls=calls, call="(await call_tool('double', {'number': n}))['result']")
        return (await server.call_tool("execute", {"code": code})).content[0].text

    return run


async def main(name):
    run = {"ours": ours, "fastmcp": fastmcp}[name]()
    for line in sys.stdin:
        calls = json.loads(line)[1]["calls"]
        began = time.process_time()
        assert int(await run(calls)) == calls * (calls - 1), "The sum is wrong."
        print(json.dumps({"cpu": (time.process_time() - began) / calls * 1e6}), flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
