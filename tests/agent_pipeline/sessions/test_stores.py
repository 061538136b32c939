import asyncio
import contextvars
import json
import shutil
import sqlite3
import threading
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import anyio
import psycopg
import pytest

from agent_pipeline import (
    Agent,
    Compaction,
    InMemoryHistoryProvider,
    Message,
    SessionError,
    SQLiteHistoryProvider,
    ToolCall,
    tool,
)
from agent_pipeline.testing import ScriptedClient
from tests.support.stores import open_store

HERE = Path(__file__).parent


def agent_on(store, *replies, **settings):
    return Agent(ScriptedClient(*replies or ["ok"], repeat=True), context_providers=[store], **settings)


def query(address, statement):
    connect = psycopg.connect if address.startswith("postgresql://") else sqlite3.connect
    with closing(connect(address)) as connection, connection:
        return connection.execute(statement).fetchall()


async def test_sessions_are_listed(built_in):
    for session, user in [("b", "alice"), ("é", "bob"), ("a", None), ("B", "alice")]:
        await agent_on(built_in).run("hi", session=session, user=user)
    with pytest.raises(ValueError, match="no step"):
        await agent_on(built_in, ValueError("no step")).run("hi", session="failed")
    assert await built_in.list_sessions() == ["B", "a", "b", "é"]
    assert await built_in.list_sessions(user="alice") == ["B", "b"]
    assert await built_in.list_sessions(after="B", limit=2) == ["a", "b"]
    assert await built_in.list_sessions(limit=0) == []
    assert await built_in.list_sessions(limit=-1) == ["B", "a", "b", "é"]
    assert await built_in.list_sessions(idle_for=timedelta(hours=1)) == []
    assert await built_in.list_sessions(idle_for=timedelta(0), user="bob") == ["é"]


async def test_an_export_can_be_taken_to_another_store(built_in, tmp_path):
    pay = tool(name="pay", requires_approval=True)(lambda: "paid")
    await agent_on(built_in, ToolCall("1", "pay", {}), tools=[pay]).run("hi", session="s", user="alice")
    export = json.loads(json.dumps(await built_in.export_session("s")))
    assert (export["format"], export["session"], export["owner"]) == (1, "s", "alice")
    other = SQLiteHistoryProvider(tmp_path / "other.db")
    await other.save_state("s", export["state"])
    await other.save_messages("s", [Message.from_dict(message) for message in export["messages"]])
    assert await other.export_session("s") == export
    assert (await agent_on(other, tools=[pay]).resume("s", {"1": True}, user="alice")).text == "ok"


async def test_a_session_is_deleted_once_its_run_has_ended(built_in):
    is_running = asyncio.Event()

    async def slow() -> None:
        is_running.set()
        await asyncio.sleep(0.05)

    await agent_on(built_in).run("hi", session="kept")
    run = asyncio.create_task(
        agent_on(built_in, ToolCall("1", "slow", {}), "ok", tools=[slow]).run("hi", session="s", user="alice")
    )
    await is_running.wait()
    await built_in.delete_session("s")
    await built_in.delete_session("never there")
    assert (await run).text == "ok"
    assert (await built_in.list_sessions(), await built_in.get_messages("s")) == (["kept"], [])
    with pytest.raises(SessionError, match="no session 's'"):
        await built_in.export_session("s")
    await agent_on(built_in).run("hi", session="s", user="bob")
    assert len(await built_in.get_messages("s")) == 2


async def test_a_run_that_asks_for_its_own_session_is_refused(address):
    async def forget() -> None:
        await open_store(address).delete_session("s")

    response = await agent_on(open_store(address), ToolCall("1", "forget", {}), "ok", tools=[forget]).run(
        "hi", session="s"
    )
    assert response.messages[1].tool_results[0].is_error


async def test_a_newer_format_is_refused_and_left_alone(address):
    await agent_on(open_store(address)).run("hi", session="s")
    query(address, "UPDATE agent_formats SET version = 2 RETURNING 1")
    with pytest.raises(SessionError, match=r"format 2.*up to format 1.*Upgrade"):
        await agent_on(open_store(address)).run("hi", session="s")
    assert query(address, "SELECT count(*) FROM agent_messages") == [(2,)]


async def test_odd_text_is_stored_and_what_is_not_json_is_refused_whole(address):
    store = open_store(address)
    await agent_on(store).run("half a pair \ud83d, \\ud83d and \0", session="s")
    with pytest.raises(SessionError, match="Only JSON"):
        await store.save_messages("s", [Message("user", "fine"), Message("user", "hi", metadata={"at": object()})])
    with pytest.raises(SessionError, match="surrogates"):
        await agent_on(store).run("hi", session="\ud83d")
    assert [message.text for message in await store.get_messages("s")] == ["half a pair \ud83d, \\ud83d and \0", "ok"]


@pytest.mark.parametrize("delay", [0, 0.001, 0.1])
async def test_a_cancel_scope_frees_the_session(address, delay):
    agent = agent_on(open_store(address), ToolCall("1", "hang", {}), tools=[tool(name="hang")(anyio.sleep_forever)])
    with anyio.move_on_after(delay):
        await agent.run("hi", session="s")
    await agent.history.list_sessions()
    assert query(address, "SELECT * FROM agent_leases") == []


async def test_many_runs_at_once_share_few_threads(address):
    threads, everyone = threading.active_count(), asyncio.Barrier(300)

    async def meet() -> int:
        await everyone.wait()
        return threading.active_count()

    def reply(ctx):
        return ctx.messages[-1].tool_results[0].text if len(ctx.messages) > 1 else ToolCall("1", "meet", {})

    agent = agent_on(open_store(address), reply, tools=[meet])
    responses = await asyncio.gather(*[agent.run("hi", session=str(n)) for n in range(everyone.parties)])
    assert max(int(response.text) for response in responses) <= threads + 10
    assert query(address, "SELECT count(*) FROM agent_leases") == [(0,)]


async def test_a_file_that_another_program_has_locked_does_not_block_the_loop(tmp_path):
    agent = agent_on(SQLiteHistoryProvider(tmp_path / "new folder" / "chat.db"))
    await agent.run("hi", session="s")
    with closing(sqlite3.connect(tmp_path / "new folder" / "chat.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        run = asyncio.create_task(agent.run("hi", session="s"))
        await asyncio.sleep(0.1)
        assert not run.done()
    assert (await run).text == "ok"


async def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("my notes\n" * 100)
    with pytest.raises(SessionError, match=r"notes\.txt failed: file is not a database"):
        await agent_on(SQLiteHistoryProvider(path)).run("hi", session="s")
    with pytest.raises(SessionError, match="unable to open"):
        await agent_on(SQLiteHistoryProvider(tmp_path)).run("hi", session="s")
    assert path.read_text() == "my notes\n" * 100


async def test_a_closed_store_leaves_one_file_and_opens_again(tmp_path):
    async with SQLiteHistoryProvider(tmp_path / "chat.db") as store:
        await agent_on(store).run("hi", session="s")
    assert [path.name for path in tmp_path.iterdir()] == ["chat.db"]
    assert await store.list_sessions() == ["s"]


async def test_a_file_of_format_1_opens_whole_and_goes_on(tmp_path):
    """format_1.db and format_1.json are never to be made again: they stand for the files that users have."""
    store = SQLiteHistoryProvider(shutil.copy(HERE / "format_1.db", tmp_path))
    expected = json.loads((HERE / "format_1.json").read_text(encoding="utf-8"))
    for session in await store.list_sessions():
        export = await store.export_session(session)
        assert {key: export[key] for key in ("owner", "messages", "state")} == expected.pop(session)
    assert not expected

    pay = tool(name="pay", requires_approval=True)(lambda amount: f"paid {amount}")
    clerk = Agent(ScriptedClient(lambda ctx: ctx.messages[-1].tool_results[0].text), name="clerk", tools=[pay])
    agent = agent_on(store, tools=[pay, clerk.as_tool()])
    response = await agent.resume("waiting", {"1": True, "2/3": True}, user="alice")
    assert [result.text for message in response.messages for result in message.tool_results] == ["paid 5", "paid 7"]

    client = ScriptedClient("ok")
    await Agent(client, context_providers=[store, Compaction(8000)]).run("hi", session="compacted")
    assert "They counted." in client.requests[0].messages[0].text


async def test_waiters_who_give_up_neither_jam_the_line_nor_let_others_jump_it():
    store, entered = InMemoryHistoryProvider(), []

    async def enter(number):
        async with store.lock("s"):
            entered.append(number)

    async with store.lock("s"):
        waiters = [asyncio.create_task(enter(number)) for number in range(2000)]
        await asyncio.sleep(0)
        for waiter in waiters[:-3]:
            waiter.cancel()
        await asyncio.wait(waiters[:-3])
        assert not entered
    waiters[-3].cancel()  # Just as its turn has come.
    await asyncio.wait(waiters)
    assert entered == [1998, 1999]


async def test_a_tool_can_start_a_run_that_follows_its_own():
    later = []

    async def follow_up() -> None:
        later.append(asyncio.create_task(agent.run("later", session="s"), context=contextvars.Context()))

    agent = agent_on(InMemoryHistoryProvider(), ToolCall("1", "follow_up", {}), "one", "two", tools=[follow_up])
    assert [(await agent.run("hi", session="s")).text, (await later[0]).text] == ["one", "two"]


async def test_loaded_messages_are_used_again_only_while_they_are_what_is_stored(address):
    store, elsewhere = open_store(address), open_store(address)
    await elsewhere.save_messages("s", [Message("user", "old")])
    [old] = (await store.get_session("s")).messages
    assert (await store.get_session("s")).messages[0] is old
    await elsewhere.delete_session("s")
    await elsewhere.save_messages("s", [Message("user", "new")])
    [new] = (await store.get_session("s")).messages
    assert new.text == "new"
    for other in "ab":
        await store.save_messages(other, [Message("user", "x" * 6_000_000)])
        await store.get_session(other)
    assert (await store.get_session("s")).messages[0] is not new
