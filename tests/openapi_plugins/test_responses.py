"""Answers as results, and when a request is repeated."""

import asyncio
import gzip
import json
from itertools import count

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_pipeline import Agent, Audio, File, Image, Limits, ToolCall, ToolContext, ToolError, ToolResult
from agent_pipeline.testing import ScriptedClient
from tests.support.openapi import Wire, document, parts_of, posting, record, tool_of

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
FOR_A_MODEL = ToolContext(result_chars=40_000)
BUSY = httpx.Response(503, headers={"Retry-After": "0"})


def answer(content, content_type=None, status=200, **headers):
    return httpx.Response(
        status, content=content, headers=headers | ({"content-type": content_type} if content_type else {})
    )


async def result_of(response, context=None, **options):
    return await tool_of(document(), Wire(response), **options).invoke({}, context)


class Endless(httpx.AsyncByteStream):
    def __init__(self, start=b'{"total": 7, "items": ['):
        self.start, self.size, self.is_closed = start, 0, False

    async def __aiter__(self):
        yield self.start
        for number in count():
            self.size += len(chunk := f'{{"id": {number}, "text": "{"x" * 5000}"}},'.encode())
            yield chunk

    async def aclose(self):
        self.is_closed = True


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (
            answer(b'\xef\xbb\xbf{"id": 12345678901234567890123}', "application/hal+json"),
            {"id": 12345678901234567890123},
        ),
        (answer(b"{broken", "application/json"), "{broken"),
        (answer(b"\xe9", "text/plain; charset=latin-1"), "é"),
        (answer(b"<a/>", "application/xml"), "<a/>"),
        (answer(b"[1]"), [1]),
        (answer(gzip.compress(b"a"), "text/csv", **{"content-encoding": "gzip"}), "a"),
        (answer(b"", status=201, location="/things/7"), "201 Created\nlocation: /things/7"),
        (answer(PNG, "application/octet-stream"), Image(PNG, "image/png")),
        (answer(PNG), Image(PNG, "image/png")),
        (answer(b"a", "audio/mpeg"), Audio(b"a", "audio/mpeg")),
        (
            answer(b"a", "application/pdf", **{"content-disposition": "attachment; filename*=UTF-8''..%2F%C3%A9.pdf"}),
            File(b"a", "application/pdf", name="é.pdf"),
        ),
    ],
)
async def test_results(response, expected):
    assert await result_of(response) == expected


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (httpx.Response(409, json={"detail": "Déjà pris"}), '409 Conflict. {"detail": "Déjà pris"}'),
        (httpx.Response(404, html="<style>a{}</style><h1>No lamp</h1>"), "404 Not Found. No lamp"),
        (httpx.Response(429, headers={"Retry-After": "90"}), "429 Too Many Requests. Retry-After: 90."),
    ],
)
async def test_a_failing_status_is_an_error_with_the_apis_message(response, message):
    with pytest.raises(ToolError) as failure:
        await result_of(response)
    assert str(failure.value) == f"The API answered {message}"


async def test_large_json_keeps_whole_items_and_small_members_and_says_what_is_left_out():
    items = [{"id": number, "name": f"Lamp {number}"} for number in range(5000)]
    result = await result_of(httpx.Response(200, json={"items": items, "next": "abc"}), FOR_A_MODEL)
    kept = len(result["data"]["items"])
    assert kept > 1000
    assert result["data"] == {"items": items[:kept], "next": "abc"}
    assert result["left_out"] == [f"$.items: the last {5000 - kept} of 5000 items"]


LEAVES = st.none() | st.integers() | st.builds(str.__mul__, st.text(max_size=3), st.integers(0, 900))
JSON = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds(list.__mul__, st.lists(inner, max_size=3), st.integers(1, 9))
        | st.dictionaries(st.text(max_size=200), inner)
        | st.builds(lambda member, size: {f"k{n}": member for n in range(size)}, inner, st.integers(1, 30))
    ),
    max_leaves=5,
)


@given(JSON, st.integers(1000, 6000))
async def test_json_of_any_shape_fits_and_stays_json(value, limit):
    result = await result_of(answer(json.dumps([value]), "application/json"), ToolContext(result_chars=limit))
    text = ToolResult("call", result).text
    assert len(text) <= limit
    assert json.loads(text) == [value] or json.loads(text)["left_out"]


async def test_an_agents_limit_never_cuts_json_blindly():
    tool = tool_of(document(), Wire(httpx.Response(200, json=list(range(50_000)))))
    for limits in Limits(), Limits(result_chars=3000):
        agent = Agent(client=ScriptedClient(ToolCall("1", tool.name, {}), "Done"), tools=[tool], limits=limits)
        assert json.loads((await agent.run("Go")).messages[1].parts[0].text)["data"][:3] == [0, 1, 2]


async def test_an_endless_answer_is_read_only_to_the_cap():
    body = Endless()
    result = await result_of(
        httpx.Response(200, stream=body, headers={"content-type": "application/json"}), FOR_A_MODEL
    )
    assert (result["data"]["total"], result["data"]["items"][1]["id"]) == (7, 1)
    assert "not read" in result["left_out"][-1]
    assert body.is_closed
    assert body.size < 11 * 2**20
    text = await result_of(
        httpx.Response(200, stream=Endless(b"a"), headers={"content-type": "text/plain"}), FOR_A_MODEL
    )
    assert len(text) <= 40_000
    assert text.endswith("Do not guess the rest.]")
    with pytest.raises(ToolError, match="over 10 MB"):
        await result_of(httpx.Response(200, stream=Endless(), headers={"content-type": "application/zip"}))


async def test_the_reader_gets_the_unread_response_and_none_means_the_default():
    def first_bytes(request, response):
        return request.method, response.is_stream_consumed

    async def only_looks(request, response):
        await response.aread()

    body = Endless()
    assert await result_of(httpx.Response(404, stream=body), response_reader=first_bytes) == ("GET", False)
    assert (body.size, body.is_closed) == (0, True)
    assert await result_of(httpx.Response(200, json=[1]), response_reader=only_looks) == [1]


@pytest.mark.parametrize("opened", [lambda response: response, httpx.Response.aiter_bytes])
async def test_an_open_stream_can_be_piped_into_another_api(opened):
    async def chunks():
        yield b"ab"
        yield b"cd"

    download = tool_of(
        document(), Wire(lambda _: answer(chunks(), "text/plain")), response_reader=lambda _, r: opened(r)
    )
    wire, binary = Wire(), {"type": "string", "format": "binary"}
    await tool_of(posting(binary, "application/zip"), wire).invoke({"payload": await download.invoke({})})
    await tool_of(posting(record(f=binary), "multipart/form-data"), wire).invoke({"f": await download.invoke({})})
    assert wire.requests[0].content == parts_of(wire.requests[1])[0].content == b"abcd"
    agent = Agent(client=ScriptedClient(ToolCall("1", download.name, {}), "Done"), tools=[download])
    assert (await agent.run("Go")).messages[1].parts[0].text == "abcd"


@pytest.mark.parametrize(("method", "attempts"), [("get", 3), ("put", 3), ("delete", 3), ("post", 1), ("patch", 1)])
async def test_only_idempotent_requests_are_repeated(method, attempts):
    with pytest.raises(ToolError, match="503"):
        await tool_of(document(method), wire := Wire(BUSY)).invoke({})
    assert len(wire.requests) == attempts


async def test_a_broken_connection():
    assert await tool_of(document(), Wire(httpx.ReadError("Reset"), httpx.Response(200, json=1))).invoke({}) == 1
    with pytest.raises(ToolError, match="may or may not have taken effect"):
        await tool_of(document("post"), Wire(httpx.ReadError("Reset"), httpx.Response(200))).invoke({})


async def test_the_timeout_is_for_the_whole_call():
    with pytest.raises(ToolError, match="timed out"):
        await result_of(lambda request: asyncio.Event().wait(), timeout=0.01)
