import asyncio
import json
import shutil
import sqlite3
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_pipeline import AgentError, Document, ModelError, SQLiteIndex
from agent_pipeline.testing import check_index
from agent_providers.postgres import PostgresIndex
from benchmarks import conversations
from tests.support.programs import run_python
from tests.support.retrieval import WordEmbedder

both = pytest.mark.parametrize("embedder", [None, WordEmbedder()], ids=["words", "vectors"])


def numbered(*texts, **metadata):
    return [Document(str(number), text, metadata) for number, text in enumerate(texts)]


async def found(index, query, **arguments):
    return [hit.document_id for hit in await index.search(query, **arguments)]


@both
async def test_the_contract(open_index, embedder):
    await check_index(open_index(embedder))


async def test_the_contract_catches_a_filter_that_comes_after_the_limit():
    class Late(SQLiteIndex):
        async def search(self, query, *, limit=10, where=None):
            hits = await super().search(query, limit=limit)
            return [hit for hit in hits if (where or {}).items() <= hit.metadata.items()]

    with pytest.raises(AssertionError, match="The filter goes first"):
        await check_index(Late(":memory:"))


@both
async def test_both_databases_rank_alike(vector_dsn, embedder):
    turns, questions = conversations.load("friends")
    async with SQLiteIndex(":memory:", embedder) as sqlite, PostgresIndex(vector_dsn, embedder) as postgres:
        await asyncio.gather(sqlite.add(turns[:250]), postgres.add(turns[:250]))
        for question, _ in questions[:15]:
            assert await found(sqlite, question, limit=3) == await found(postgres, question, limit=3), question


async def test_words_are_found_in_any_form_and_script(open_index):
    index = open_index()
    texts = ["She was running", "Crème brûlée", "Привет, мир", "退货需要收据", "ﬁnal ERR-4711", "The Who", "서울 날씨"]
    await index.add(numbered(*texts))
    for number, query in enumerate(["the runs", "CREME", "ПРИВЕТ", "怎么退货", "final 4711", "the who", "서울"]):
        assert await found(index, query) == [str(number)], query


async def test_meaning_is_found_without_a_shared_word(open_index):
    index = open_index(WordEmbedder())
    await index.add(numbered("tax rates rose", "tax rates fell", "tax rates held", "a red car"))
    assert await found(index, "automobile", limit=1) == ["3"]


@both
async def test_a_turn_is_found_by_the_one_before_it_in_its_session(open_index, embedder):
    index = open_index(embedder)
    turns = [("a", "Where did you go on holiday?"), ("b", "Nice weather."), ("a", "To Lisbon."), ("b", "Very.")]
    await index.add([Document(str(n), text, {"session": session}) for n, (session, text) in enumerate(turns)])
    await index.add([Document("0", turns[0][1], {"session": "a"})])
    assert await found(index, "holiday", limit=2) == ["0", "2"]


@pytest.mark.parametrize("time", ["2023-05-08T13:56:00+02:00", "2023-05-08", "1:56 pm on 8 May, 2023"])
async def test_a_turn_is_found_by_its_time(index, time):
    times = ["2023-04-01", time, "2023-06-01"]
    await index.add([Document(str(n), "I went hiking.", {"session": n, "time": at}) for n, at in enumerate(times)])
    assert await found(index, "Where did I go hiking in May?", limit=1) == ["1"]


async def test_what_a_named_speaker_said_goes_first(index):
    await index.add(numbered("Bob: I adopted cats, Ann.", "Ann: I adopted dogs, Bob.", *["Hm."] * 9, session=1))
    assert await found(index, "What did Ann adopt?", limit=1) == ["1"]


async def test_loaded_vectors_follow_another_writer(open_index):
    reader, writer = open_index(WordEmbedder()), open_index(WordEmbedder())
    await writer.add(numbered("a car", "a tree"))
    assert await found(reader, "automobile", limit=1) == ["0"]
    await writer.add([Document("0", "a stone"), Document("2", "a doctor"), Document("3", "a car")])
    await writer.delete(["1"])
    assert (await found(reader, "automobile"))[0] == "3"
    assert sorted(await found(reader, "physician")) == ["0", "2", "3"]


async def test_a_filter_follows_a_change_of_metadata(open_index):
    index = open_index(WordEmbedder())
    for shelf, other in ((1, 2), (2, 1)):
        await index.add(numbered("a car", shelf=shelf))
        assert [await found(index, "automobile", where={"shelf": n}) for n in (shelf, other)] == [["0"], []]


def test_one_index_serves_many_loops_and_sees_other_processes(tmp_path):
    index = SQLiteIndex(tmp_path / "index.db")
    assert asyncio.run(found(index, "otter")) == []
    program = "import asyncio, agent_pipeline as a\n"
    run_python("-c", program + "asyncio.run(a.SQLiteIndex('index.db').add([a.Document('o', 'otter')]))", cwd=tmp_path)
    assert asyncio.run(found(index, "otter")) == ["o"]


@pytest.mark.parametrize(
    "other", [None, WordEmbedder("other"), WordEmbedder(dimensions=8)], ids=["none", "name", "dimensions"]
)
async def test_another_embedder_is_refused_and_the_documents_can_be_moved(open_index, other):
    await open_index(WordEmbedder()).add(numbered("a car"))
    index = open_index(other)
    for call in (index.search("car"), index.add([Document("new", "a bus")])):
        with pytest.raises(AgentError, match=r"filled with the embedder 'words' \(512 dimensions\)"):
            await call
    assert await index.documents() == numbered("a car")


async def test_an_embedder_is_refused_by_an_index_without_vectors_before_it_is_called(open_index):
    await open_index().add(numbered("a car"))
    with pytest.raises(AgentError, match="filled with no embedder"):
        await open_index(embedder := WordEmbedder()).add(numbered("a bus"))
    assert embedder.texts == []


async def test_a_file_of_the_first_format_opens(tmp_path):
    path = shutil.copy(Path(__file__).with_name("format_1.db"), tmp_path)
    index = SQLiteIndex(path, WordEmbedder(dimensions=16))
    await index.add([Document("2", "By the river.", {"user": "ann", "session": 1})])
    assert await found(index, "cafe in May", where={"user": "ann"}) == ["0", "2"]
    assert await found(index, "automobile", where={"session": None}) == ["1"]


async def test_a_newer_format_is_refused(tmp_path):
    await SQLiteIndex(tmp_path / "index.db").add(numbered("a car"))
    with sqlite3.connect(tmp_path / "index.db") as connection:
        connection.execute("UPDATE agent_formats SET version = 99")
    with pytest.raises(AgentError, match="format 99"):
        await SQLiteIndex(tmp_path / "index.db").search("car")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (Document("b", "text", {"day": date.today()}), "metadata of document 'b' may hold only JSON"),
        (Document("b", "text", {"n": float("nan")}), "only JSON"),
        (Document(7, "text"), "cannot be a document's id"),
        (Document("a\0", "text"), "cannot be a document's id"),
        (Document("b", b"text"), "both are strings"),
        ("text", "list of Document"),
    ],
)
async def test_one_bad_document_is_named_and_nothing_is_stored(index, bad, message):
    with pytest.raises((TypeError, ValueError), match=message):
        await index.add([Document("good", "text"), bad])
    assert await index.documents() == []


async def test_a_lone_id_is_not_taken_for_its_letters(index):
    await index.add(numbered("one", "two"))
    with pytest.raises(TypeError, match="list of ids"):
        await index.delete("01")


@pytest.mark.parametrize("vectors", [[], [[float("nan")]], [1.0]])
async def test_faulty_vectors_are_refused(vectors):
    class Faulty:
        name = "faulty"

        async def embed(self, texts):
            return vectors

    with pytest.raises(ModelError, match="faulty did not give one vector"):
        await SQLiteIndex(":memory:", Faulty()).add(numbered("text"))


async def test_characters_that_databases_refuse(open_index):
    index = open_index()
    await index.add([Document("a", "nul \0 and \ud800 half", {"user": "a\0"}), Document("b", "half", {"user": "a"})])
    [hit] = await index.search("half \udfff", where={"user": "a\0"})
    assert (hit.text, hit.metadata) == ("nul \ufffd and \ufffd half", {"user": "a\0"})


@given(st.text(st.characters() | st.sampled_from("\"'*:^-(){}+ ")))
def test_any_query_is_text(noise):
    async def search():
        index = SQLiteIndex(":memory:")
        await index.add(numbered("a heron"))
        return await found(index, f"{noise} heron {noise}")

    assert asyncio.run(search()) == ["0"]


@given(st.lists(st.sampled_from([" ", ". ", "\n", "\n\n", "\r\n\t", ", "]), min_size=1, max_size=9))
def test_splitting_loses_no_word(separators):
    words = [f"w{number}" for number in range(900)]

    async def passages():
        index = SQLiteIndex(":memory:")
        text = "".join(word + separators[n % len(separators)] for n, word in enumerate(words))
        await index.add([Document("long", text, {"title": "all"})])
        return [hit.text for hit in await index.search("all", limit=100)]

    texts = asyncio.run(passages())
    assert {word.strip(".,") for text in texts for word in text.split()} >= set(words)
    assert max(map(len, texts)) <= 1600


def test_without_an_embedder_numpy_is_not_needed(tmp_path):
    program = """
import asyncio, pathlib, sys
sys.modules.update(numpy=None, pypdf=None, bs4=None)
from agent_pipeline import Agent, MemoryProvider, RagProvider, SQLiteIndex, ToolSearch
from agent_pipeline.testing import ScriptedClient
pathlib.Path("a.md").write_text("Otters swim. " * 500), pathlib.Path("b.pdf").touch()
rag = RagProvider(index := SQLiteIndex(":memory:"))
print(asyncio.run(rag.add_folder(".")).failed["b.pdf"])
def otters(): pass
providers = [rag, MemoryProvider(index), ToolSearch([otters])]
agent = Agent(ScriptedClient("Yes", repeat=True), context_providers=providers)
print(all(agent.run_sync("otters?", user="ann").sources for _ in range(2)), len(asyncio.run(index.documents())))
"""
    reason, outcome = run_python("-c", program, cwd=tmp_path).splitlines()
    assert ("'rag' extra" in reason, outcome) == (True, "True 3")


@pytest.mark.parametrize("capture", ["", "span_only"])
def test_a_search_has_a_span_that_holds_the_query_only_on_request(capture):
    program = """
import asyncio, json
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from agent_pipeline import SQLiteIndex
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
asyncio.run(SQLiteIndex(":memory:").search("private", limit=3))
"""
    span = json.loads(run_python("-c", program, OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=capture))
    assert (span["name"], span["attributes"]["gen_ai.request.top_k"]) == ("retrieval", 3)
    assert ("private" in json.dumps(span)) == bool(capture)


@pytest.mark.parametrize(
    ("text", "query", "other"),
    [
        ("मेरी किताब", "किताब", "की तो बा"),
        ("كِتَاب جديد", "كتاب", "قلم"),
        ("고양이는 귀엽다", "고양이", "강아지"),
        ("Der Ver\u00adtrag", "Vertrag", "Der Antrag"),
    ],
)
async def test_a_word_is_found_whole_in_any_script(open_index, text, query, other):
    await (index := open_index()).add(numbered(text, other))
    assert await found(index, query) == ["0"]


async def test_a_text_with_very_many_kinds_of_gap_is_split(index):
    gaps = (f"{n:b}".replace("0", "\r").replace("1", "\n") for n in range(2048, 4096))
    await index.add(numbered("".join(f"word{gap}" for gap in gaps) + "walrus"))
    assert await found(index, "walrus") == ["0"]
