"""How the time and the storage of a piece of code grow with its calls and its pauses."""

import json
import os
import time

from agent_pipeline import Agent, InMemoryHistoryProvider, ToolCall, tool
from agent_pipeline.testing import ScriptedClient
from agent_providers.code import CodeMode

IN_TURN = "sum([await double(number=n) for n in range({calls})])"
AT_ONCE = "import asyncio\nsum(await asyncio.gather(*[double(number=n) for n in range({calls})]))"
SLOWEST = "A pause at every 100th, each with a replay"
# The code, which calls need approval, and whether each `resume` is left to a new agent, as in another process.
CASES = {
    "One after another": (IN_TURN, lambda number, calls: False, False),
    "A pause at every 100th": (IN_TURN, lambda number, calls: number % 100 == 99, False),
    "One gather, all approved at once": (AT_ONCE, lambda number, calls: True, False),
    "A pause at the last, then a replay": (IN_TURN, lambda number, calls: number == calls - 1, True),
    SLOWEST: (IN_TURN, lambda number, calls: number % 100 == 99, True),
}


def cpu_time():
    """With that of the sandbox's processes."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


async def cost_of_each(code, waits, replays, calls):
    """Microseconds of CPU and stored bytes for each call."""

    @tool(requires_approval=lambda arguments: waits(arguments["number"], calls))
    async def double(number: int) -> int:
        return 2 * number

    history = InMemoryHistoryProvider()
    write = ToolCall("1", "run_python", {"code": code.format(calls=calls)})
    client = ScriptedClient(write, lambda ctx: ctx.messages[-1].tool_results[0].text)

    def new_agent():
        return Agent(client, context_providers=[history, CodeMode([double], timeout=600)])

    agent, began = new_agent(), cpu_time()
    response = await agent.run("Add them up.", session="s")
    while response.pending:
        agent = new_agent() if replays else agent
        response = await agent.resume("s", {call.id: True for call in response.pending})
    cpu = cpu_time() - began
    assert int(response.text) == calls * (calls - 1), "The sum is wrong."
    stored = await history.get_session("s")
    size = len(json.dumps([stored.state, *(row.to_dict() for row in stored.messages)]))
    return cpu / calls * 1e6, size / calls


async def report_growth(smallest):
    await cost_of_each(*CASES["One after another"], 2)
    for title, case in CASES.items():
        for calls in (100,) if smallest else (500, 2000 if title == SLOWEST else 5000):
            cpu, size = await cost_of_each(*case, calls)
            print(f"{title}, {calls:,} calls: {cpu:,.0f} µs and {size:,.0f} bytes each", flush=True)
