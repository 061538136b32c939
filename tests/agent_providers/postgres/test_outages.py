"""A server that is away, silent or read-only, and writes that reach it late."""

import asyncio
import time

import psycopg
import pytest

from agent_pipeline import Agent, Message, SessionError, ToolCall
from agent_pipeline.testing import ScriptedClient
from agent_providers.postgres import PostgresHistoryProvider
from tests.support.network import Network


@pytest.fixture
async def network(postgres, dsn):
    async with Network(postgres, dsn) as network:
        yield network


def execute(dsn, statement):
    with psycopg.connect(dsn, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


async def say(store, *texts):
    for text in texts:
        await store.save_messages("s", [Message("user", text)])


async def said(store):
    return [message.text for message in await store.get_messages("s")]


async def test_a_step_that_arrives_late_is_stored_once(network):
    store, held = PostgresHistoryProvider(network.dsn), network.hold_back(b"FIRST")
    async with store.lock("s"):
        await say(store, "FIRST", *map(str, range(40)))
        await (await held)()
    assert await said(store) == ["FIRST", *map(str, range(40))]


async def test_a_state_that_arrives_late_replaces_no_newer_one(network):
    store, held = PostgresHistoryProvider(network.dsn), network.hold_back(b"OLDER")
    await store.save_state("s", {"which": "OLDER"})
    await store.save_state("s", {"which": "newer"})
    await (await held)()
    assert (await store.get_session("s")).state == {"which": "newer"}


async def test_a_write_that_arrives_late_brings_no_deleted_session_back(network):
    store, held = PostgresHistoryProvider(network.dsn), network.hold_back(b"FIRST")
    await say(store, "FIRST")
    await store.delete_session("s")
    await (await held)()
    assert await store.list_sessions() == []


async def test_a_deletion_that_arrives_late_spares_the_next_session(network):
    store, held = PostgresHistoryProvider(network.dsn), network.hold_back(b"DELETE FROM agent_sessions")
    await say(store, "old")
    await store.delete_session("s")
    await say(store, "new")
    await (await held)()
    assert await said(store) == ["new"]


async def test_a_write_is_not_repeated_when_another_comes_between_its_copies(network, dsn):
    store, held = PostgresHistoryProvider(network.dsn), network.hold_back(b"FIRST", cut=False)
    saving = asyncio.create_task(say(store, "FIRST"))
    network_delivers = await held
    network.is_silent = True
    await network_delivers()
    await say(PostgresHistoryProvider(dsn), "between")
    network.is_silent = False
    network.drop_connections()
    await saving
    assert await said(store) == ["FIRST", "between"]


async def test_receipts_do_not_pile_up(dsn):
    await say(PostgresHistoryProvider(dsn), *"abcdef")
    assert execute(dsn, "SELECT count(*) FROM agent_records") == [(1,)]


@pytest.mark.parametrize("connections", ["kept", "dropped"])
async def test_many_runs_wait_for_a_silent_server_once(network, connections):
    everyone = asyncio.Barrier(30)

    async def work() -> None:
        if await everyone.wait() == 0:
            network.is_silent = True
            if connections == "dropped":
                network.drop_connections()

    def reply(ctx):
        return "ok" if ctx.messages[-1].role == "tool" else [ToolCall(str(n), "work", {}) for n in range(10)]

    store = PostgresHistoryProvider(network.dsn, timeout=1, max_connections=1)
    agent = Agent(ScriptedClient(reply, repeat=True), tools=[work], context_providers=[store])
    started = time.monotonic()
    errors = await asyncio.gather(*[agent.run("hi", session=str(n)) for n in range(3)], return_exceptions=True)
    assert [type(error).__name__ for error in errors] == ["StoreError"] * 3
    assert time.monotonic() - started < 8  # A wait for each of a run's ten steps would take 10 s.
    network.is_silent = False
    network.drop_connections()
    assert (await agent.resume("0")).text == "ok"


@pytest.mark.parametrize("outage", ["silent", "refusing"])
async def test_a_cancel_ends_the_wait(network, outage):
    async def work() -> None:
        network.is_silent = True
        if outage == "refusing":
            await network.__aexit__()
        asyncio.get_running_loop().call_later(0.2, run.cancel)

    store = PostgresHistoryProvider(network.dsn, timeout=600)
    agent = Agent(ScriptedClient(ToolCall("1", "work", {})), tools=[work], context_providers=[store])
    run = asyncio.create_task(agent.run("hi", session="s"))
    await asyncio.wait([run], timeout=30)
    assert run.cancelled()


async def test_a_slow_query_at_a_healthy_server_is_no_outage(dsn):
    store = PostgresHistoryProvider(dsn, timeout=1)
    await say(store, "first")
    with psycopg.connect(dsn) as migration:
        migration.execute("LOCK agent_messages")
        saving = asyncio.create_task(say(store, "second"))
        await asyncio.sleep(1.7)
    await saving
    assert await said(store) == ["first", "second"]


async def test_a_server_that_was_read_only_is_written_to_again(postgres, dsn):
    store, name = PostgresHistoryProvider(dsn), dsn.rpartition("/")[2]
    await say(store, "before")
    await store.aclose()
    execute(postgres.dsn(), f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    saving = asyncio.create_task(say(store, "after"))
    await asyncio.sleep(0.2)
    assert await said(store) == ["before"]
    execute(postgres.dsn(), f"ALTER DATABASE {name} RESET default_transaction_read_only")
    await saving
    assert await said(store) == ["before", "after"]


async def test_a_write_to_a_server_that_stays_read_only_says_so(dsn):
    await say(PostgresHistoryProvider(dsn), "before")
    store = PostgresHistoryProvider(f"{dsn}?options=-cdefault_transaction_read_only%3Don", timeout=0.2)
    with pytest.raises(SessionError, match="read-only"):
        await say(store, "after")
