"""Stores and indexes in a child that was forked while its parent used them. Each case is a program of its own."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.outside import ROOT
from tests.support.programs import run_python
from tests.support.stores import open_store

PRELUDE = """
import asyncio, ctypes, multiprocessing, os, signal, sys, threading, time, warnings
from agent_pipeline import *
from agent_pipeline.testing import ScriptedClient
from tests.support.stores import open_store
warnings.filterwarnings("ignore", ".*multi-threaded")
os.register_at_fork(after_in_child=lambda: signal.alarm(60))
signal.alarm(90)
address = sys.argv[1]
store = InMemoryHistoryProvider() if address == "memory" else open_store(address)
agent = Agent(ScriptedClient("ok", repeat=True), context_providers=[store])
forking = multiprocessing.get_context("fork")

def start(work):
    process = forking.Process(target=work)
    process.start()
    return process

def finish(process):
    process.join()
    assert process.exitcode == 0, process.exitcode
"""


def run(program, address):
    """What the program prints, once its children have ended too."""
    return run_python("-c", PRELUDE + program, address, cwd=ROOT)


def is_sound(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("leave", ["sys.exit()", "asyncio.run(store.aclose()); os._exit(0)"], ids=["exits", "closes"])
async def test_a_child_loses_nothing_when_its_parent_goes_first(tmp_path, leave):
    program = f"""
agent.run_sync("hi", session="parent")
has_begun, parent = forking.Event(), os.getpid()
if os.fork():
    has_begun.wait()
    {leave}
agent.run_sync("hi", session="child")
has_begun.set()
while os.getppid() == parent:
    time.sleep(0.01)
for _ in range(9):
    agent.run_sync("hi", session="child")
os._exit(0)
"""
    run(program, path := str(tmp_path / "chat.db"))
    assert len(await open_store(path).get_messages("child")) == 20
    assert is_sound(path)


async def test_forks_amid_the_writes_of_other_threads_lose_and_repeat_nothing(address):
    program = """
enough, turns = threading.Event(), []
def write():
    while not enough.is_set():
        turns.append(agent.run_sync("hi", session="s"))
threads = [threading.Thread(target=write) for _ in range(2)]
for thread in threads:
    thread.start()
while not turns:
    time.sleep(0.01)
children = [start(lambda: agent.run_sync("hi", session="s")) for _ in range(6)]
enough.set()
for thread in threads:
    thread.join()
for child in children:
    finish(child)
print(len(turns) + len(children))
"""
    turns = int(run(program, address))
    assert [message.text for message in await open_store(address).get_messages("s")] == ["hi", "ok"] * turns


def test_the_in_memory_store_is_whole_and_free_in_a_child():
    program = """
class Slow(dict):
    def __deepcopy__(self, memo):
        is_writing.set()
        time.sleep(0.2)
        return dict(self)
async def write():
    async with store.lock("s"):
        await store.save_state("s", Slow(key="value"))
def child():
    agent.run_sync("hi", session="s")
    print(asyncio.run(store.get_session("s")).state["key"])
is_writing = threading.Event()
threading.Thread(target=asyncio.run, args=[write()]).start()
is_writing.wait()
finish(start(child))
"""
    assert run(program, "memory") == "value\n"


async def test_a_child_forked_by_a_tool_gets_the_session_after_that_run(address):
    program = """
def child():
    agent.run_sync("child", session="s")
    asyncio.run(store.save_messages("s", [Message("user", "outside a run")]))
children = []
async def hand_over() -> None:
    children.append(start(child))
    await asyncio.sleep(0.1)
client = ScriptedClient(ToolCall("1", "hand_over", {}), "done")
Agent(client, tools=[hand_over], context_providers=[store]).run_sync("parent", session="s")
finish(children[0])
"""
    run(program, address)
    texts = [message.text for message in await open_store(address).get_messages("s")]
    assert texts[-4:] == ["done", "child", "ok", "outside a run"]


def test_a_child_that_exits_through_its_parents_lock_leaves_the_lease_alone(address):
    program = """
async def main():
    async with store.lock("s"):
        if not os.fork():
            sys.exit()
        os.wait()
        await store.save_messages("s", [Message("user", "still mine")])
    print(len(await store.get_messages("s")))
asyncio.run(main())
"""
    assert run(program, address) == "1\n"


@pytest.mark.parametrize("path", [":memory:", "index.db"])
def test_an_index_that_was_filled_before_the_fork_serves_both(tmp_path, path):
    program = """
index = SQLiteIndex(address)
asyncio.run(index.add([Document("before", "otter")]))
def child():
    asyncio.run(index.add([Document("child", "otter")]))
    print(len(asyncio.run(index.search("otter"))), flush=True)
finish(start(child))
print(len(asyncio.run(index.search("otter"))))
"""
    in_memory = path == ":memory:"
    assert run(program, path if in_memory else tmp_path / path).split() == ["2", "1" if in_memory else "2"]


def test_a_child_does_not_keep_the_connections_of_its_dead_parent_open(dsn):
    program = """
import psycopg
agent.run_sync("hi", session="s")
if os.fork():
    os._exit(0)
with psycopg.connect(address, autocommit=True) as connection:
    others = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    while connection.execute(others).fetchall():
        time.sleep(0.02)
print(agent.run_sync("hi", session="s").text)
"""
    assert run(program, dsn) == "ok\n"


def test_a_fork_that_skips_pythons_hooks_is_refused_before_it_can_do_harm(tmp_path):
    program = """
agent.run_sync("hi", session="s")
time.sleep(0.2)  # Until the store's threads are idle, as nothing would repair the interpreter's own locks.
if not ctypes.PyDLL(None).fork():
    signal.alarm(60)
    try:
        asyncio.run(open_store(address).list_sessions())
    except SessionError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert "--lazy-apps" in run(program, tmp_path / "chat.db")
