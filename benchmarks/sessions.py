"""What a session costs as it grows. The model is scripted, so all that is measured is the framework and its store.

Exits non-zero if a session comes back wrong. PostgreSQL and Temporal are measured if both are on PATH.
"""

import argparse
import asyncio
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from agent_pipeline import (
    Agent,
    ChatResponse,
    Compaction,
    InMemoryHistoryProvider,
    Message,
    SQLiteHistoryProvider,
    ToolCall,
)

TEXT = "A sentence of ordinary length, as people and models write them. " * 5
SHORT = 10
AT_ONCE = 200
BUDGETS = (2_000, 8_000, 32_000)


class Model:
    def __init__(self, reply):
        self._reply = reply

    async def get_response(self, ctx):
        self.request = ctx
        return ChatResponse([Message("assistant", self._reply(ctx))])


def conversation(length):
    return [Message(("user", "assistant")[n % 2], f"{n} {TEXT}") for n in range(length)]


async def timed(work):
    """Milliseconds of this process's CPU, and of the clock."""
    cpu, wall = time.process_time(), time.perf_counter()
    await work
    return (time.process_time() - cpu) * 1000, (time.perf_counter() - wall) * 1000


def report(label, short, long):
    """The mean of the CPU time includes the turns that summarize. The median of the clock's resists other load."""
    cpu = [statistics.mean(cpu for cpu, _ in times) for times in (short, long)]
    wall = [statistics.median(wall for _, wall in times) for times in (short, long)]
    columns = [f"{a:7.3f} {b:7.3f} {b / a:5.2f}x" for a, b in (cpu, wall)]
    print(f"{label:<34}{columns[0]}   {columns[1]}")


async def compare(store, name, long, repeats, act):
    """Time `act` in turns on a new short session and on one long one."""
    await store.save_messages(name, conversation(long))
    await act(name)
    times = [], []
    for n in range(repeats):
        await store.save_messages(f"{name} {n}", conversation(SHORT))
        await store.get_session(f"{name} {n}")  # Both have been loaded before, as in a conversation.
        times[0].append(await timed(act(f"{name} {n}")))
        times[1].append(await timed(act(name)))
    assert (await store.get_messages(name))[:long] == conversation(long), "The stored messages have changed."
    return times


async def measure(label, store, long, repeats):
    step = [Message("assistant", TEXT)]
    times = await compare(store, "step", long, repeats, lambda session: store.save_messages(session, step))
    assert len(await store.get_messages("step")) == long + repeats + 1, "A step is missing."
    report(f"{label}: a step", *times)
    for budget in BUDGETS:
        client = Model(lambda _: TEXT)
        agent = Agent(client, context_providers=[store, Compaction(budget)])
        times = await compare(store, f"turn {budget}", long, repeats, lambda s, a=agent: a.run(TEXT, session=s))
        assert sum(len(m.text) for m in client.request.messages) <= 3 * budget, "A request is over its budget."
        report(f"{label}: a turn, budget {budget:,}", *times)


def three_step_agent(store):
    """Each run is a call, its result and an answer."""

    async def look_up() -> str:
        return TEXT

    client = Model(lambda ctx: TEXT if ctx.messages[-1].role == "tool" else ToolCall("1", "look_up", {}))
    return Agent(client, tools=[look_up], context_providers=[store])


def cpu_of(processes):
    """Milliseconds so far. Linux only."""
    stats = [stat.read_text() for stat in (Path(f"/proc/{pid}/stat") for pid in processes) if stat.exists()]
    return (
        sum(int(n) for stat in stats for n in stat.rpartition(")")[2].split()[11:13]) * 1000 / os.sysconf("SC_CLK_TCK")
    )


async def measure_load(label, run, turns, size, servers):
    """200 conversations at once. `servers` gives, by name, a function that lists the server's processes."""

    async def converse(number, turns):
        for _ in range(turns):
            assert (await run(TEXT, session=f"{label}{number}".zfill(32), user="someone")).text == TEXT

    await converse(AT_ONCE, 1)
    size_before, before = await size(), {name: cpu_of(processes()) for name, processes in servers.items()}
    cpu, wall = await timed(asyncio.gather(*[converse(number, turns) for number in range(AT_ONCE)]))
    used = {"Python": cpu} | {name: cpu_of(processes()) - before[name] for name, processes in servers.items()}
    steps, stored = 3 * turns * AT_ONCE, await size() - size_before
    costs = ", ".join(f"{name} {milliseconds / steps:.2f}" for name, milliseconds in used.items())
    print(f"{label}, a step under load: {costs} ms; {stored / steps:,.0f} bytes")
    print(f"{label}, {AT_ONCE} conversations at once: {turns * AT_ONCE / wall * 1000:,.0f} turns a second")


async def measure_services(postgres, temporal, long, repeats, turns):
    import psycopg
    from temporalio.client import Client

    from agent_providers.postgres import PostgresHistoryProvider
    from agent_providers.temporal import DurableAgent

    def ask(statement):
        with psycopg.connect(dsn) as connection:
            return [value for (value,) in connection.execute(statement)]

    async def size():
        return ask("SELECT pg_database_size(current_database())")[0]

    async def run_durably(input, **arguments):
        return await (await durable.start(input, **arguments)).wait()

    dsn = postgres.new_database()
    servers = {"PostgreSQL": lambda: ask("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")}
    async with PostgresHistoryProvider(dsn) as store:
        await measure("PostgreSQL", store, long, repeats)
        await measure_load("PostgreSQL", three_step_agent(store).run, turns, size, servers)
        durable = DurableAgent(three_step_agent(store), await Client.connect(temporal.address))
        async with durable.worker():
            await measure_load("Durable", run_durably, turns // 5, size, servers | {"Temporal": lambda: [temporal.pid]})


async def main(smallest):
    long, repeats, turns = (1_000, 10, 1) if smallest else (10_000, 200, 10)
    print(f"{f'ms, at {SHORT} and at {long:,} messages':<34}{'CPU':^22}   {'clock':^22}")
    await measure("Memory", InMemoryHistoryProvider(), long, repeats)
    with tempfile.TemporaryDirectory() as folder:
        async with SQLiteHistoryProvider(path := Path(folder, "chat.db")) as store:

            async def size():
                await store.aclose()  # Which moves the log into the file.
                return path.stat().st_size

            await measure("SQLite", store, long, repeats)
            await measure_load("SQLite", three_step_agent(store).run, turns, size, {})
    if not smallest and shutil.which("initdb") and shutil.which("temporal"):
        from tests.support.services import Postgres, Temporal

        with Postgres() as postgres, Temporal() as temporal:
            await measure_services(postgres, temporal, long, repeats, turns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true")
    asyncio.run(main(parser.parse_args().smallest))
