import asyncio
import json
import threading

import pytest

from agent_pipeline import Document, ModelError, SQLiteIndex
from agent_providers.local import LocalEmbedder
from tests.support.outside import absent
from tests.support.programs import run_python


@pytest.fixture(scope="module")
def embedder():
    embedder = LocalEmbedder(threads=1)
    try:
        asyncio.run(embedder.embed(["ready?"]))
    except ModelError as error:
        absent(str(error))
    return embedder


async def test_each_text_gets_its_own_vector_whatever_its_batch(embedder):
    texts = ["A long sentence about otters. " * 200, "", "Tax"]
    together = await embedder.embed(texts)
    for text, vector in zip(texts, together, strict=True):
        assert vector == pytest.approx((await embedder.embed([text]))[0], abs=1e-4)
    assert (len(together[0]), await embedder.embed([])) == (384, [])


@pytest.mark.parametrize("metadata", [{}, {"session": 1}], ids=["documents", "turns"])
async def test_a_small_index_finds_by_meaning(embedder, metadata):
    answers = {
        "How much vacation do I get?": "Employees have thirty days of annual leave.",
        "Where can I put my car?": "Parking is free behind the building.",
        "I forgot my login": "Passwords are reset by the help desk.",
        "What pet do I have?": "My cat is called Miso.",
        "Which food must I avoid?": "I am allergic to peanuts.",
    }
    index = SQLiteIndex(":memory:", embedder)
    await index.add([Document(text, text, metadata) for text in answers.values()])
    assert {question: (await index.search(question))[0].text for question in answers} == answers


async def test_the_model_runs_off_the_event_loop(embedder):
    threads = set()

    class Watched(list):
        def __getitem__(self, place):
            threads.add(threading.current_thread())
            return super().__getitem__(place)

    await embedder.embed(Watched(["Otters"]))
    assert threads
    assert threading.current_thread() not in threads


async def test_an_unknown_model_is_named():
    with pytest.raises(ModelError, match="no/such-model could not be loaded"):
        await LocalEmbedder("no/such-model").embed(["text"])


def test_it_has_a_span_without_the_text(embedder):
    program = """
import asyncio
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from agent_providers.local import LocalEmbedder
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
asyncio.run(LocalEmbedder().embed(["private"]))
"""
    output = run_python("-c", program)
    assert (json.loads(output)["name"], "private" in output) == ("embeddings Xenova/all-MiniLM-L6-v2", False)
