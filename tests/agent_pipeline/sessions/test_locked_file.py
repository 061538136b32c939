"""A SQLite file whose write lock someone else holds, at work or frozen."""

import asyncio
import sqlite3
from contextlib import closing

import anyio
import pytest

from agent_pipeline import Agent, Message, SessionError, SQLiteHistoryProvider
from agent_pipeline.stores import sqlite_database
from agent_pipeline.testing import ScriptedClient


class InAnotherProcess(SQLiteHistoryProvider):
    place = "elsewhere"  # So its runs do not queue in memory behind ours, but ask the file.


@pytest.fixture
async def path(tmp_path):
    await SQLiteHistoryProvider(tmp_path / "chat.db").save_messages("old", [Message("user", "hi")])
    return tmp_path / "chat.db"


@pytest.fixture
def other(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        yield connection


@pytest.fixture
def brief_patience(monkeypatch):
    monkeypatch.setattr(sqlite_database, "_BUSY_SECONDS", 1)


@pytest.mark.usefixtures("brief_patience")
async def test_a_long_write_costs_a_live_run_neither_its_lease_nor_its_step(path, other):
    store = SQLiteHistoryProvider(path, lease=0.3)
    other.execute("CREATE TABLE bulk (data)")
    other.execute("PRAGMA cache_size = 10")
    rival = InAnotherProcess(path)
    async with store.lock("s"):
        waiting = asyncio.create_task(Agent(ScriptedClient("ok"), context_providers=[rival]).run("next", session="s"))
        other.execute("BEGIN IMMEDIATE")
        saving = asyncio.create_task(store.save_messages("s", [Message("user", "during")]))
        for _ in range(30):
            other.execute("INSERT INTO bulk VALUES (zeroblob(100000))")
            await asyncio.sleep(0.05)
        other.execute("COMMIT")
        await saving
        await asyncio.sleep(0.3)
        await store.save_messages("s", [Message("user", "after")])
    await waiting
    assert [message.text for message in await store.get_messages("s")] == ["during", "after", "next", "ok"]


@pytest.mark.usefixtures("brief_patience")
async def test_a_frozen_writer_fails_all_writes_together_and_no_read(path, other):
    agent = Agent(ScriptedClient("ok", repeat=True), context_providers=[SQLiteHistoryProvider(path)])
    other.execute("BEGIN IMMEDIATE")
    runs = asyncio.gather(*[agent.run("hi", session=str(n)) for n in range(50)], return_exceptions=True)
    await asyncio.sleep(0.1)
    assert len(await agent.history.get_messages("old")) == 1
    assert not runs.done()
    errors = await asyncio.wait_for(runs, 20)  # One after the other, they would take 50 s.
    assert all(isinstance(error, SessionError) and "is locked" in str(error) for error in errors)
    other.execute("ROLLBACK")
    assert (await agent.run("hi", session="0")).text == "ok"
    assert await agent.history.list_sessions() == ["0", "old"]


async def test_a_cancel_scope_ends_the_wait_for_a_frozen_writer(path, other):
    def freeze(ctx):
        other.execute("BEGIN IMMEDIATE")
        scope.deadline = anyio.current_time() + 0.1
        return "ok"

    agent = Agent(ScriptedClient(freeze), context_providers=[SQLiteHistoryProvider(path)])
    started = anyio.current_time()
    with anyio.CancelScope() as scope:
        await agent.run("hi", session="s")
    assert scope.cancelled_caught
    assert anyio.current_time() - started < 20  # Uncancelled, the write is tried for 30 s.
