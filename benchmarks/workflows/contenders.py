"""The same loop in each framework: count to a number, with one saved step for each addition.

Run with the name of a contender, it answers each line `[store, {"steps": n}]` with the CPU time of a step.
"""

import asyncio
import json
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from typing import TypedDict
from uuid import uuid4


async def ours(path, stack):
    from agent_pipeline import SQLiteHistoryProvider, Workflow

    async def add_one(number: int) -> int:
        return number + 1

    async def count(flow, steps):
        number = 0
        while number < int(steps):
            number = await flow.call(add_one, number=number)
        return number

    workflow = Workflow(count, history=path and await stack.enter_async_context(SQLiteHistoryProvider(path)))

    async def run(steps):
        return int((await workflow.run(str(steps), session=uuid4().hex)).text)

    return run


async def langgraph(path, stack):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import END, START, StateGraph

    class Count(TypedDict):
        number: int
        steps: int

    async def add_one(state):
        return {"number": state["number"] + 1}

    async def go_on(state):
        return "add_one" if state["number"] < state["steps"] else END

    saver = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(path)) if path else InMemorySaver()
    builder = StateGraph(Count).add_node(add_one).add_edge(START, "add_one").add_conditional_edges("add_one", go_on)
    graph = builder.compile(checkpointer=saver)

    async def run(steps):
        config = {"configurable": {"thread_id": uuid4().hex}, "recursion_limit": steps + 1}
        return (await graph.ainvoke({"number": 0, "steps": steps}, config))["number"]

    return run


async def maf(path, stack):
    from agent_framework import InMemoryCheckpointStorage, WorkflowBuilder, WorkflowContext, executor

    def adder(name, steps):
        @executor(id=name)
        async def add_one(number: int, ctx: WorkflowContext[int, int]) -> None:
            await (ctx.send_message if number + 1 < steps else ctx.yield_output)(number + 1)

        return add_one

    async def run(steps):
        even, odd = adder("even", steps), adder("odd", steps)
        builder = WorkflowBuilder(
            start_executor=even, max_iterations=steps + 1, checkpoint_storage=InMemoryCheckpointStorage()
        )
        return (await builder.add_edge(even, odd).add_edge(odd, even).build().run(0)).get_outputs()[0]

    return run


async def main(name, folder):
    async with AsyncExitStack() as stack:
        runs = {}
        for line in sys.stdin:
            store, arguments = json.loads(line)
            if store not in runs:
                path = f"{folder}/steps.db" if store == "SQLite" else None
                runs[store] = await {"ours": ours, "langgraph": langgraph, "maf": maf}[name](path, stack)
            began = time.process_time()
            assert await runs[store](arguments["steps"]) == arguments["steps"], "The count is wrong."
            print(json.dumps({"cpu": (time.process_time() - began) / arguments["steps"] * 1e6}), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(sys.argv[1], folder))
