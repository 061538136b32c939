"""What is particular to PostgreSQL. The tests of sessions run on it too."""

import asyncio
import traceback
from contextlib import suppress

import psycopg
import pytest

from agent_pipeline import Agent, Message, SessionError, ToolCall
from agent_pipeline.testing import ScriptedClient
from agent_providers.postgres import PostgresHistoryProvider
from tests.support.services import free_port


def execute(dsn, statement):
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(statement)


def agent_with(store, work):
    return Agent(ScriptedClient(ToolCall("1", work.__name__, {}), "done"), tools=[work], context_providers=[store])


async def test_a_run_outlasts_a_restart_of_the_server(postgres, dsn):
    restarts = []

    async def crash() -> str:
        postgres.stop()
        restarts.append(asyncio.create_task(asyncio.to_thread(postgres.start)))
        return "effect"

    store = PostgresHistoryProvider(dsn)
    assert (await agent_with(store, crash).run("go", session="s")).text == "done"
    await restarts[0]
    assert (await store.get_messages("s"))[2].tool_results[0].text == "effect"


async def test_a_server_that_stays_away_is_a_clear_error_that_loses_nothing(postgres, dsn):
    agent = agent_with(PostgresHistoryProvider(dsn, timeout=0.3), postgres.stop)
    try:
        with pytest.raises(SessionError, match=r"PostgreSQL \(127.0.0.1.*Connection refused") as raised:
            await agent.run("go", session="s")
    finally:
        postgres.start()
    assert raised.value.response.status == "failed"
    assert (await agent.resume("s")).text == "done"
    assert [message.role for message in await agent.history.get_messages("s")] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]


async def test_a_write_whose_answer_is_lost_is_stored_once(postgres, dsn):
    answers_to_lose = [b"lose this answer"]

    async def relay(client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", postgres.port)
        is_doomed = False

        async def to_server():
            nonlocal is_doomed
            while data := await client_reader.read(65536):
                if answers_to_lose and answers_to_lose[0] in data:
                    is_doomed = answers_to_lose.pop()
                server_writer.write(data)
            server_writer.close()

        sending = asyncio.create_task(to_server())
        while (data := await server_reader.read(65536)) and not is_doomed:
            client_writer.write(data)
        client_writer.close()
        with suppress(OSError):
            await sending

    port = free_port()
    store = PostgresHistoryProvider(dsn.replace(f":{postgres.port}/", f":{port}/"))
    async with await asyncio.start_server(relay, "127.0.0.1", port), store:
        await store.save_messages("s", [Message("user", "lose this answer")])
        await store.save_messages("s", [Message("user", "next")])
        assert [message.text for message in await store.get_messages("s")] == ["lose this answer", "next"]
    assert not answers_to_lose


async def test_a_full_disk_is_a_clear_error_that_loses_nothing(dsn):
    """A trigger raises the error that the server has for a full disk."""

    def fill() -> None:
        execute(
            dsn,
            """CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql
               AS $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
               CREATE TRIGGER full_disk BEFORE INSERT ON agent_messages EXECUTE FUNCTION full_disk()""",
        )

    agent = agent_with(PostgresHistoryProvider(dsn), fill)
    with pytest.raises(SessionError, match="No space left"):
        await agent.run("go", session="s")
    execute(dsn, "DROP TRIGGER full_disk ON agent_messages")
    assert (await agent.resume("s")).text == "done"
    assert len(await agent.history.get_messages("s")) == 4


async def test_a_role_that_may_not_create_tables_uses_those_that_exist(dsn):
    await PostgresHistoryProvider(dsn).list_sessions()
    execute(dsn, "CREATE ROLE app LOGIN; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app")
    store = PostgresHistoryProvider(dsn.replace("postgres@", "app@"))
    assert (await Agent(ScriptedClient("ok"), context_providers=[store]).run("hi", session="s")).text == "ok"


async def test_the_search_path_keeps_two_applications_apart(dsn):
    execute(dsn, "CREATE SCHEMA other")
    await PostgresHistoryProvider(f"{dsn}?options=-csearch_path%3Dother").save_messages("s", [Message("user", "hi")])
    assert await PostgresHistoryProvider(dsn).list_sessions() == []


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://nobody:hunter2@127.0.0.1:{port}/postgres",
        "postgresql://postgres:hunter2@127.0.0.1:{port}/absent",
        "host=127.0.0.1 port={closed} password=hunter2",
        "host=127.0.0.1 password=my hunter2",
        "postgresql://postgres:hunter2%zz@127.0.0.1:{port}/postgres",
        "postgresql://postgres:my@hunter2@127.0.0.1:{port}/postgres",
        "postgresql://postgres:hunter2/x@127.0.0.1:{port}/postgres",
        "postgresql://postgres:1/hunter2@127.0.0.1:{port}/postgres",
        "postgresql+psycopg://postgres:hunter2@127.0.0.1:{port}/postgres",
    ],
)
async def test_a_wrong_dsn_fails_at_once_and_without_the_password(postgres, template):
    dsn = template.format(port=postgres.port, closed=free_port())
    with pytest.raises((SessionError, ValueError), match=r"PostgreSQL \(|DSN is not valid") as raised:
        await asyncio.wait_for(PostgresHistoryProvider(dsn, timeout=600).list_sessions(), 30)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
