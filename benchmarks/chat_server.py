"""The chat server under load: many streams at once, readers that stall, CPU, and memory over many turns.

The server is a process of its own, with a scripted model and sessions in SQLite. Every answer is checked, and a wrong
one ends the benchmark with an error. The peer is a bare Starlette route that streams the same agent's text.
"""

import argparse
import asyncio
import gc
import json
import socket
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path
from uuid import uuid4

import aiohttp
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Mount, Route

from agent_pipeline import Agent, ChatResponse, Message, SQLiteHistoryProvider, Text, Update
from agent_providers.web import ChatServer

WORDS = [f"word{number} " for number in range(100)]
CHUNKS = ["".join(WORDS[:50]), "".join(WORDS[50:])]
FLOOD = ["x" * 10_000] * 1_000  # More than the buffers of a connection hold.
PROTOCOLS = ("ai-sdk", "ag-ui")


class Model:
    """`meet N` waits in mid-answer until N runs do. `flood` gives 10 MB. Others give 100 words."""

    def __init__(self):
        self._barriers = {}

    async def get_response(self, ctx):
        asked = ctx.messages[-1].text
        words = {"flood": FLOOD, "in two chunks": CHUNKS}.get(asked, WORDS)
        for index, word in enumerate(words):
            await ctx.emit(Update(Text(word)))
            await asyncio.sleep(0)
            if index == 50 and asked.startswith("meet"):
                await self._barriers.setdefault(asked, asyncio.Barrier(int(asked.split()[1]))).wait()
        return ChatResponse([Message("assistant", "".join(words))])


def serve(folder):
    agent = Agent(Model(), context_providers=[SQLiteHistoryProvider(Path(folder, "chat.db"))])

    async def bare(request):
        async def lines(thread):
            async with agent.stream("Hello", session=thread) as stream:
                async for update in stream:
                    yield f"data: {json.dumps({'delta': update.text})}\n\n"

        return StreamingResponse(lines((await request.json())["id"]), media_type="text/event-stream")

    async def gauges(request):
        cpu = time.process_time()
        if "memory" not in request.query_params:
            return JSONResponse({"cpu": cpu})
        gc.collect()
        megabytes = int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6
        return JSONResponse({"MB": megabytes, "objects": len(gc.get_objects()), "tasks": len(asyncio.all_tasks())})

    routes = [Route("/bare", bare, methods=["POST"]), Route("/gauges", gauges), Mount("/", ChatServer(agent))]
    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(Starlette(routes=routes), log_level="warning", timeout_keep_alive=600)).run(
        [listener]
    )


def post(http, protocol, thread, text):
    message = {"id": uuid4().hex, "role": "user", "content": text, "parts": [{"type": "text", "text": text}]}
    ids = {"threadId": thread, "runId": uuid4().hex} if protocol == "ag-ui" else {"id": thread}
    return http.post(f"/{protocol}", json={**ids, "messages": [message]})


async def check(response, words):
    events = [json.loads(line[6:]) for line in (await response.text()).split("\n") if line.startswith("data: {")]
    has_failed = any("error" in event.get("type", "").lower() for event in events)
    if has_failed or "".join(event.get("delta", "") for event in events) != "".join(words):
        sys.exit(f"A wrong answer, with status {response.status}: {events[-2:]}")


async def turn(http, protocol, text="Hello", thread=None):
    """Its seconds."""
    start = time.perf_counter()
    async with post(http, protocol, thread or str(uuid4()), text) as response:
        await check(response, WORDS)
    return time.perf_counter() - start


async def get(http, path):
    async with http.get(path) as response:
        return await response.json()


async def many_at_once(http, count):
    await asyncio.gather(*[turn(http, PROTOCOLS[number % 2], f"meet {count}") for number in range(count)])
    print(f"{count} streams at once: no error, {(await get(http, '/gauges?memory'))['MB']:.0f} MB afterwards")


async def stalled_readers(http, count, rounds):
    async def median_turn():
        return statistics.median([await turn(http, "ai-sdk") for _ in range(rounds)])

    before, threads = await median_turn(), [str(uuid4()) for _ in range(count)]
    async with AsyncExitStack() as stack:
        stalled = [await stack.enter_async_context(post(http, "ai-sdk", thread, "flood")) for thread in threads]
        for thread in threads:  # This turn waits for the stalled reader's run, which must end all the same.
            await turn(http, "ai-sdk", thread=thread)
        beside = await median_turn()
        for response in stalled:
            await check(response, FLOOD)
    alone = (before + await median_turn()) / 2
    print(f"A turn beside {count} stalled readers of 10 MB: {beside / alone:.2f} of its time alone")


async def cpu_per_turn(http, rounds, long):
    thread = str(uuid4())
    for _ in range(long):
        await turn(http, "ai-sdk", thread=thread)
    cases = {name: (name, None) for name in ("bare", *PROTOCOLS)} | {f"ai-sdk, after {long} turns": ("ai-sdk", thread)}
    spent = {name: [] for name in cases}
    for _ in range(rounds):
        for name, (protocol, thread) in cases.items():
            before = (await get(http, "/gauges"))["cpu"]
            await turn(http, protocol, thread=thread)
            spent[name].append((await get(http, "/gauges"))["cpu"] - before)
    for name, seconds in spent.items():
        cpu = statistics.median(seconds)
        print(f"CPU for a turn, {name}: {cpu * 1000:.1f} ms, {cpu / statistics.median(spent['bare']):.2f} of bare")


async def memory_over(http, turns):
    async def converse():
        thread = str(uuid4())
        for number in range(5):
            await turn(http, PROTOCOLS[number % 2], "in two chunks", thread)

    for done in range(50, turns + 1, 50):
        await asyncio.gather(*[converse() for _ in range(10)])
        if done % (turns // 5) == 0:
            gauges = await get(http, "/gauges?memory")
            print(f"After {done} turns: {gauges['MB']:.1f} MB, {gauges['objects']} objects, {gauges['tasks']} tasks")


async def measure(scenario, *sizes):
    """Each scenario gets a new server."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.chat_server", "--serve", folder]
        server = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        try:
            url = f"http://127.0.0.1:{int(await server.stdout.readline())}"
            async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as http:
                await scenario(http, *sizes)
        finally:
            server.kill()
            await server.wait()


async def main(is_smallest):
    await measure(many_at_once, 50 if is_smallest else 500)
    await measure(stalled_readers, *((1, 5) if is_smallest else (10, 201)))
    await measure(cpu_per_turn, *((3, 5) if is_smallest else (51, 200)))
    await measure(memory_over, 250 if is_smallest else 10_000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true")
    parser.add_argument("--serve", metavar="FOLDER", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    serve(arguments.serve) if arguments.serve else asyncio.run(main(arguments.smallest))
