"""PostgreSQL as it is deployed: behind a pooler, with other defaults, with several schemas and many writers."""

import asyncio

import psycopg
import pytest

from agent_pipeline import Agent, AgentError, Document, Message, SQLiteIndex
from agent_pipeline.testing import ScriptedClient, check_history, check_index
from agent_providers.postgres import PostgresHistoryProvider, PostgresIndex
from tests.support.network import Network
from tests.support.retrieval import WordEmbedder


async def found(index, query):
    return [hit.document_id for hit in await index.search(query)]


async def test_the_contracts_hold_behind_pgbouncer(pgbouncer, vector_dsn):
    pooled = pgbouncer.dsn(vector_dsn)
    await asyncio.gather(
        check_history(PostgresHistoryProvider(pooled)), check_index(PostgresIndex(pooled, WordEmbedder()))
    )


async def test_clients_behind_pgbouncer_never_run_each_others_statements(pgbouncer, dsn):
    pooled = pgbouncer.dsn(dsn)
    writer, janitor, reader = [PostgresHistoryProvider(pooled) for _ in range(3)]
    indexes = [PostgresIndex(pooled) for _ in range(2)]
    for n in range(12):  # The driver would prepare a statement on its sixth use.
        for session in (f"live {n}", f"old {n}"):
            await writer.save_messages(session, [Message("user", session)])
        await janitor.delete_session(f"old {n}")
        assert [message.text for message in await reader.get_messages(f"live {n}")] == [f"live {n}"]
        await indexes[n % 2].add([Document(str(n), f"word{n}")])
        assert await found(indexes[0], f"word{n}") == [str(n)]
    assert len(await reader.list_sessions()) == 12


@pytest.mark.parametrize("level", ["repeatable\\ read", "serializable"])
async def test_any_default_isolation_level_will_do(dsn, level):
    dsn = psycopg.conninfo.make_conninfo(dsn, options=f"-cdefault_transaction_isolation={level}")
    store, index = PostgresHistoryProvider(dsn), PostgresIndex(dsn)
    agent = Agent(ScriptedClient("ok", repeat=True), context_providers=[store])
    await asyncio.gather(
        *[agent.run("hi", session=str(n)) for n in range(8)],
        *[store.save_messages("shared", [Message("user", str(n))]) for n in range(8)],
        *[index.add([Document(str(n), "otter")]) for n in range(8)],
    )
    assert sorted(message.text for message in await store.get_messages("shared")) == list("01234567")
    assert (len(await store.list_sessions()), len(await index.documents())) == (9, 8)


async def test_indexes_in_two_schemas_share_pgvector_and_nothing_else(vector_dsn):
    with psycopg.connect(vector_dsn) as connection:
        connection.execute('CREATE SCHEMA "A"; CREATE SCHEMA b')
    indexes = [PostgresIndex(f"{vector_dsn}?options=-csearch_path%3D{name}", WordEmbedder()) for name in ('"A"', "b")]
    for number, index in enumerate(indexes):
        await index.add([Document(str(number), "a car")])
    assert [await found(index, "automobile") for index in indexes] == [["0"], ["1"]]


async def test_words_that_begin_like_numbers_are_found_as_in_sqlite(dsn):
    words = ["550e8400abc", "550e8400", "abc", "1e5x2", "1e5", "x2", "12e34e56", "e56", "3e", "7e1щи", "щи", "0x1f"]
    documents = [Document(word, f"commit {word}") for word in words]
    for index in (SQLiteIndex(":memory:"), PostgresIndex(dsn)):
        await index.add(documents)
        assert [await found(index, word) for word in words] == [[word] for word in words]


async def test_such_a_word_is_found_where_the_first_release_stored_it(dsn):
    await (index := PostgresIndex(dsn)).add([Document("wanted", "commit 550e8400abc"), Document("other", "abc")])
    with psycopg.connect(dsn) as connection:
        connection.execute(
            "UPDATE agent_words w SET words = to_tsvector('agent_english', text) FROM agent_passages p "
            "WHERE p.number = w.number"
        )
    assert await found(index, "550e8400abc") == ["wanted"]


async def test_writers_of_one_document_leave_one_version_of_it(dsn):
    index = PostgresIndex(dsn)
    await index.add([Document("first", "hello")])
    await asyncio.gather(*[index.add([Document(id, f"otter v{n}") for id in ("ab", "ba")[n % 2]]) for n in range(5)])
    hits = await index.search("otter")
    assert sorted(hit.document_id for hit in hits) == ["a", "b"]
    assert hits[0].text == hits[1].text


async def test_of_two_first_writers_with_different_embedders_one_is_refused(vector_dsn):
    indexes = [PostgresIndex(vector_dsn, WordEmbedder(name)) for name in "ab"]
    adding = [index.add([Document(index.embedder.name, "a car")]) for index in indexes]
    outcomes = await asyncio.gather(*adding, return_exceptions=True)
    assert sorted(isinstance(outcome, AgentError) for outcome in outcomes) == [False, True]
    assert len(await indexes[0].documents()) == 1


async def test_a_frozen_writer_delays_only_its_own_documents_and_only_for_its_timeout(postgres, dsn):
    index = PostgresIndex(dsn)
    await index.add([Document("shared", "old")])
    async with Network(postgres, dsn) as network:
        held = network.hold_back(b"INSERT INTO agent_words", cut=False)
        frozen = asyncio.create_task(PostgresIndex(network.dsn, timeout=2).add([Document("shared", "frozen")]))
        await held
        frozen.cancel()  # From here on, the server hears nothing of it.
        same = asyncio.create_task(index.add([Document("shared", "new")]))
        await index.add([Document("other", "otter")])
        assert await found(index, "otter") == ["other"]
        assert not same.done()
        await asyncio.wait_for(same, 30)
    assert [document.text for document in await index.documents()] == ["new", "otter"]
