import base64
import json
import re
import struct

import pytest

from agent_pipeline import Document, ModelError, RateLimitError, SQLiteIndex
from agent_providers.openai import OpenAIEmbedder
from tests.support.model_server import Raw, failure


def vectors(request, encode=lambda vector: base64.b64encode(struct.pack("<2f", *vector)).decode()):
    data = [{"index": i, "embedding": encode([len(text), 0.5])} for i, text in enumerate(request["input"])]
    return Raw([json.dumps({"data": data[::-1], "usage": {"prompt_tokens": 1}}).encode()])


@pytest.fixture
def embedder(model):
    model.always = vectors
    return OpenAIEmbedder("small", dimensions=2, base_url=model.url)


async def test_vectors_come_in_order_as_base64_or_as_numbers(model, embedder):
    model.script(vectors, lambda request: vectors(request, list))
    assert await embedder.embed(["a", "bb"]) == await embedder.embed(["a", "bb"]) == [[1, 0.5], [2, 0.5]]
    assert model.requests[0] == {"model": "small", "dimensions": 2, "encoding_format": "base64", "input": ["a", "bb"]}
    assert (model.paths[0], embedder.name) == ("/v1/embeddings", "openai:small/2")


@pytest.mark.parametrize(("texts", "sizes"), [([], []), (["a"] * 2049, [2048, 1]), (["語" * 2000] * 60, [50, 10])])
async def test_batches_stay_within_the_limits(model, embedder, texts, sizes):
    assert len(await embedder.embed(texts)) == len(texts)
    assert [len(request["input"]) for request in model.requests] == sizes


async def test_bad_input_and_bad_answers_are_errors(model, embedder):
    for texts in ("text", ["a", ""]):
        with pytest.raises(ValueError, match="list of texts"):
            await embedder.embed(texts)
    model.script(Raw([b'{"data": []}']), Raw([b'{"error": {"code": 429}}']))
    with pytest.raises(ModelError, match="a vector for each text"):
        await embedder.embed(["a"])
    with pytest.raises(RateLimitError):
        await embedder.embed(["a"])


async def test_an_index_finds_by_meaning_with_the_vectors_that_it_stored(model, embedder, tmp_path):
    def by_meaning(request):
        data = [{"embedding": [1, 0] if re.search("lamp|light", text) else [0, 1]} for text in request["input"]]
        return Raw([json.dumps({"data": data}).encode()])

    model.always = by_meaning
    async with SQLiteIndex(tmp_path / "index.db", embedder=embedder) as index:
        await index.add([Document("lamp", "The lamp is on."), Document("tap", "The tap drips.")])
    async with SQLiteIndex(tmp_path / "index.db", embedder=embedder) as index:
        found = [(await index.search(query))[0].document_id for query in ("light", "water")]
    assert found == ["lamp", "tap"]
    assert [request["input"] for request in model.requests[1:]] == [["light"], ["water"]]


@pytest.mark.parametrize(
    "refusal", [failure(413, "Too large"), failure(400, "batch size is invalid, it should not be larger than 3")]
)
async def test_a_request_that_is_refused_as_too_large_is_split(model, embedder, refusal):
    model.always = lambda request: refusal if len(request["input"]) > 3 else vectors(request)
    texts = ["a" * length for length in range(1, 11)]
    for _ in range(2):
        assert await embedder.embed(texts) == [[len(text), 0.5] for text in texts]
    assert [len(request["input"]) for request in model.requests] == [10, 5, *[2] * 10]


async def test_a_text_that_is_too_large_alone_is_an_error_and_shrinks_no_later_batch(model, embedder):
    model.always = lambda request: failure(413) if "huge" in request["input"] else vectors(request)
    with pytest.raises(ModelError, match="413"):
        await embedder.embed(["a", "huge", "b", "c"])
    await embedder.embed(["a"] * 9)
    assert len(model.requests[-1]["input"]) == 9


async def test_the_size_of_a_batch_can_be_set(model, embedder):
    await OpenAIEmbedder("small", batch_size=4, base_url=model.url).embed(["a"] * 9)
    assert [len(request["input"]) for request in model.requests] == [4, 4, 1]
    with pytest.raises(ValueError, match="batch_size=0"):
        OpenAIEmbedder("small", batch_size=0, base_url=model.url)
