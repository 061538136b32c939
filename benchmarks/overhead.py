"""What each feature adds to a run with tools, and whether a long-lived process stays level. Needs Linux."""

import argparse
import asyncio
import gc
import os
import sys
import tempfile
from collections.abc import Awaitable, Callable
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

from agent_pipeline import Agent, Next, SQLiteHistoryProvider, live
from agent_providers.openai import OpenAIChatClient
from openapi_plugins import OpenAPIPlugin

from .peers import scenario
from .peers.processes import scripted_server
from .peers.worker import cpu_ms_each, expect

Action = Callable[[], Awaitable[None]]
SESSION_NUMBERS = count()


@live
async def pass_through(ctx: Any, call_next: Next) -> Any:
    return await call_next(ctx)


def make_agent(port: int, latency_ms: int = 0, **settings: Any) -> Agent:
    client = OpenAIChatClient(scenario.MODEL, base_url=f"http://127.0.0.1:{port}/tools/{latency_ms}/v1", api_key="none")
    return Agent(client, **{"instructions": scenario.INSTRUCTIONS, "tools": scenario.TOOLS} | settings)


def running(agent: Agent, *, streamed: bool = False, sessions: bool = False, tools: int = 10) -> Action:
    async def action() -> None:
        session = f"s{next(SESSION_NUMBERS)}" if sessions else None
        if streamed:
            async with agent.stream(scenario.PROMPT, session=session) as stream:
                text = "".join([update.text async for update in stream])
        else:
            text = (await agent.run(scenario.PROMPT, session=session)).text
        expect(text, f"5 HI tools={tools}")

    return action


def large_api(operations: int) -> OpenAPIPlugin:
    parameters = [{"name": name, "in": "query", "schema": {"type": "string"}} for name in ("name", "sort", "page")]
    operation = {"summary": "List the things that match.", "parameters": parameters, "responses": {}}
    paths = {f"/things{n}": {"get": operation | {"operationId": f"list{n}"}} for n in range(operations)}
    document = {"openapi": "3.1.0", "info": {"title": "Large", "version": "1"}, "paths": paths}
    return OpenAPIPlugin(document, name="large", server_url="http://127.0.0.1")


async def compare(actions: dict[str, Action], rounds: int, seconds: float) -> None:
    """Prints each beside the first. Ratios are taken within a round, so that a drifting machine cancels out."""
    samples: dict[str, list[float]] = {name: [] for name in actions}
    for action in actions.values():
        await action()
    for _ in range(rounds):
        for name, action in actions.items():
            samples[name].append(await cpu_ms_each(action, seconds))
    base = next(iter(samples.values()))
    for name, times in samples.items():
        ratio = median(time / plain for time, plain in zip(times, base, strict=True))
        print(f"{name:52} {median(times):7.2f} ms  x{ratio:.2f}", flush=True)


async def features(port: int, folder: str, rounds: int, seconds: float, operations: int) -> None:
    layers = dict.fromkeys(("middleware", "chat_middleware", "function_middleware"), (pass_through,) * 10)
    history = SQLiteHistoryProvider(Path(folder, "history.db"))
    many = [*scenario.TOOLS, large_api(operations)]
    whole = {
        "A run with tools": running(make_agent(port)),
        "  with ten middleware at each level": running(make_agent(port, **layers)),
        "  in a new session in memory": running(make_agent(port), sessions=True),
        "  in a new session in SQLite": running(make_agent(port, context_providers=[history]), sessions=True),
        f"  with {operations:,} OpenAPI tools more": running(make_agent(port, tools=many), tools=operations + 10),
    }
    await compare(whole, rounds, seconds)
    streamed = {
        "The same run, streamed": running(make_agent(port), streamed=True),
        "  with ten middleware at each level": running(make_agent(port, **layers), streamed=True),
    }
    await compare(streamed, rounds, seconds)
    # A process that has slept runs slower. Above, the plain run alone hardly waits: for the disk, or for the server to
    # parse a large request. With a real model, every run does.
    waiting = {
        "A run whose model takes 10 ms": running(make_agent(port, 10)),
        "  in a new session in SQLite": running(make_agent(port, 10, context_providers=[history]), sessions=True),
        f"  with {operations:,} OpenAPI tools more": running(make_agent(port, 10, tools=many), tools=operations + 10),
    }
    await compare(waiting, rounds // 3 + 1, seconds)


async def soak(port: int, runs: int) -> None:
    """Half of the runs are streamed, and twenty go at once."""
    agent = make_agent(port)
    actions = [running(agent), running(agent, streamed=True)] * 10
    levels = []
    for tenth in range(1, 11):
        for _ in range(runs // 10 // len(actions)):
            await asyncio.gather(*(action() for action in actions))
        await _sweep_cancelled_timers()
        gc.collect()
        megabytes = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
        levels.append((len(gc.get_objects()), len(asyncio.all_tasks()), len(os.listdir("/proc/self/fd"))))
        if tenth in (1, 5, 10):
            objects, tasks, files = levels[-1]
            done = runs * tenth // 10
            print(f"After {done:,} runs: {megabytes:.1f} MB, {objects:,} objects, {tasks} tasks, {files} open files")
    (objects, tasks, files), last = levels[0], levels[-1]
    if last[0] > objects + runs // 2 or last[1] > tasks or last[2] > files + len(actions):
        sys.exit("Something grows with the number of runs.")


async def _sweep_cancelled_timers() -> None:
    """asyncio keeps them, with their runs' contexts, until it has over 100. That would swing the count by 800."""
    for _ in range(200):
        asyncio.get_running_loop().call_later(3600, print).cancel()
    await asyncio.sleep(0)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true")
    parser.add_argument("--runs", type=int, default=100_000, help="how many runs the process must stay level over")
    options = parser.parse_args()
    rounds, seconds, operations, runs = (1, 0, 10, 1000) if options.smallest else (101, 0.1, 1000, options.runs)
    with scripted_server() as port, tempfile.TemporaryDirectory() as folder:
        await soak(port, runs)
        await features(port, folder, rounds, seconds, operations)


if __name__ == "__main__":
    asyncio.run(main())
