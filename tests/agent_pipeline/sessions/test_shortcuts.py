"""What a store does to save time must change neither what it reads back nor how safely it writes."""

import asyncio
import gc
import random
import threading
import time
import weakref

import pytest

from agent_pipeline import Citation, Message, Text, ToolCall, ToolResult
from agent_pipeline.stores import Schema, SQLiteDatabase
from tests.support.stores import open_store

FULL, NORMAL = 2, 1


def any_message(choose):
    return choose.choice(
        [
            Message("user", "yes"),
            Message("assistant", "yes"),
            Message("assistant", Text("yes", {"vendor": (1, 2)}, (Citation("http://a"),))),
            Message("user", "yes", metadata={"pair": (1, 2)}),
            Message("assistant", ToolCall("1", "pay", {"euros": 5})),
            Message("tool", ToolResult("1", "yes")),
            Message("tool", ToolResult("1", {"paid": True})),
        ]
    )


def in_full(messages):
    return [(repr(m), m.metadata, [type(result.value) for result in m.tool_results]) for m in messages]


async def test_the_store_that_saved_a_session_reads_the_same_as_any_other(address):
    store, choose = open_store(address), random.Random(21)
    for _ in range(30):
        async with store.lock("s"):
            await store.save_messages("s", step := [any_message(choose) for _ in range(3)])
        for message in step:  # Their holder changes them afterwards.
            if choose.random() < 0.3:
                message.metadata["seen"] = True
            for call in message.tool_calls:
                call.arguments["euros"] = 500
        ours = (await store.get_session("s")).messages
        assert in_full(ours) == in_full(await store.get_messages("s"))
        assert len(set(map(id, ours))) == len(ours)
    async with open_store(address) as other:
        assert in_full((await other.get_session("s")).messages) == in_full(ours)


async def test_a_durable_write_is_synced_whatever_came_before_it(tmp_path):
    database = SQLiteDatabase(tmp_path / "a.db", Schema("notes", 1, ["CREATE TABLE notes (text)"]))
    choose = random.Random(21)
    for _ in range(40):
        if choose.random() < 0.3:
            await database.aclose()
        durable = choose.random() < 0.5
        setting = await database.write(lambda c: c.execute("PRAGMA synchronous").fetchone()[0], durable=durable)
        assert setting == (FULL if durable else NORMAL)


async def test_a_store_that_is_dropped_ends_its_threads(address):
    async def use_and_drop():
        store, before = open_store(address), set(threading.enumerate())
        await store.save_messages("s", [Message("user", "hi")])
        await store.get_session("s")
        return set(threading.enumerate()) - before

    threads = await use_and_drop()
    assert threads
    for thread in threads:
        for _ in range(100):  # A thread may not quite have finished its last batch.
            gc.collect()
            thread.join(0.05)
            if not thread.is_alive():
                break
    assert not any(thread.is_alive() for thread in threads)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_loop_that_is_dropped_without_being_closed_is_not_kept_alive(address):
    store, loop = open_store(address), asyncio.new_event_loop()
    loop.run_until_complete(store.get_session("s"))
    loop = weakref.ref(loop)
    for _ in range(100):  # A thread may not quite have finished its last batch.
        gc.collect()
        if loop() is None:
            break
        time.sleep(0.02)
    assert loop() is None
