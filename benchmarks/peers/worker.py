"""Runs in a contender's environment: a JSON command on each line of input, and a JSON result on each of output."""

import asyncio
import importlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path

from . import scenario
from .adapters import Contender

Figures = dict[str, float]


@cache
def contender(script: str, with_tools: bool = False, latency_ms: int = 0) -> Contender:
    adapter, port = sys.argv[1:]
    module = importlib.import_module(f"{__package__}.adapters.{adapter}")
    return module.Adapter(f"http://127.0.0.1:{port}/{script}/{latency_ms}/v1", scenario.TOOLS if with_tools else [])


@cache
def folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


@cache
def stored_contender() -> Contender:
    subject = contender("chat", True)
    subject.keep_conversations_in(folder().name)
    return subject


def expect(got: object, wanted: object) -> None:
    if got != wanted:
        raise AssertionError(f"wanted {str(wanted)[:80]!r}, got {str(got)[:200]!r}")


def peak_megabytes() -> float:
    # ru_maxrss would include the parent's peak.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


async def cpu_ms_each(action: Callable[[], Awaitable[None]], seconds: float) -> float:
    """The mean over a batch of about `seconds` of CPU, garbage collection included."""
    count, start = 0, time.process_time()
    while not count or time.process_time() - start < seconds:
        await action()
        count += 1
    return (time.process_time() - start) / count * 1e3


async def cold() -> Figures:
    expect(await contender("count", True).run(scenario.PROMPT), "seen 1")
    return {"cpu": time.process_time() * 1e3}


async def tools(seconds: float) -> Figures:
    async def action() -> None:
        scenario.CALLED.clear()
        expect(await contender("tools", True).run(scenario.PROMPT), scenario.TOOLS_ANSWER)
        expect(scenario.CALLED, {"add": 1, "shout": 1})

    return {"cpu": await cpu_ms_each(action, seconds)}


async def stream(seconds: float) -> Figures:
    async def action() -> None:
        expect(tuple([text async for text in contender("deltas").stream(scenario.PROMPT) if text]), scenario.WORDS)

    return {"cpu": await cpu_ms_each(action, seconds) * 1e3 / len(scenario.WORDS)}


async def history(seconds: float, length: int) -> Figures:
    messages = contender("count").history(scenario.history(length))

    async def action() -> None:
        expect(await contender("count").run(scenario.PROMPT, messages), f"seen {length + 1}")

    return {"cpu": await cpu_ms_each(action, seconds)}


async def new_history(length: int) -> Figures:
    """As behind a load balancer, where another process served the turn before."""
    histories = [contender("count").history(scenario.history(length)) for _ in range(3)]
    start = time.process_time()
    for messages in histories:
        expect(await contender("count").run(scenario.PROMPT, messages), f"seen {length + 1}")
    return {"cpu": (time.process_time() - start) * 1e3 / len(histories)}


async def stored(turns: int) -> Figures:
    """A new conversation of runs with tools, which the contender's own store keeps on disk."""
    subject, session = stored_contender(), os.urandom(8).hex()
    start = time.process_time()
    for turn in range(1, turns + 1):
        expect(await subject.chat(scenario.PROMPT, session), f"{turn} turns, {2 * turn} results")
    return {"cpu": (time.process_time() - start) * 1e3 / turns}


async def concurrent(runs: int) -> Figures:
    """All at once on one agent and a cold pool, with 100 ms for each model call."""
    subject = contender("tools", True, 100)
    await subject.run(scenario.PROMPT)
    start, cpu = time.perf_counter(), time.process_time()
    answers = await asyncio.gather(*(subject.run(scenario.PROMPT) for _ in range(runs)), return_exceptions=True)
    return {
        "cpu": (time.process_time() - cpu) * 1e3 / runs,
        "runs/s": runs / (time.perf_counter() - start),
        "peak MB": peak_megabytes(),
        "errors": sum(answer != scenario.TOOLS_ANSWER for answer in answers),
    }


def main() -> None:
    results, sys.stdout = sys.stdout, sys.stderr  # What a contender prints stays out of the results.
    workloads = {
        function.__name__: function for function in (cold, tools, stored, stream, history, new_history, concurrent)
    }
    runner = asyncio.Runner()
    for line in sys.stdin:
        name, arguments = json.loads(line)
        print(json.dumps(runner.run(workloads[name](**arguments))), file=results, flush=True)
    folder().cleanup()
    os._exit(0)  # Some contenders complain of clients that their adapters have no way to close.


if __name__ == "__main__":
    main()
