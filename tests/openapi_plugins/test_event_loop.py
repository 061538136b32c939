"""Work that grows with a document, a call or an answer stays off the event loop, and within its limits."""

import asyncio
import json
import sys
import tracemalloc
from contextlib import contextmanager

import httpx
import pytest

from agent_pipeline import Agent, ToolContext, ToolError
from openapi_plugins import OpenAPIError, OpenAPIPlugin, parse_openapi
from tests.support.openapi import STRING, Wire, document, posting, record, ref, tool_of


@contextmanager
def calls_on_the_loop():
    """Counts the functions that this thread calls, which unlike time does not depend on the machine."""
    calls = [0]
    sys.setprofile(lambda *_: calls.__setitem__(0, calls[0] + 1))
    try:
        yield calls
    finally:
        sys.setprofile(None)


async def assert_does_not_grow(work, small, large):
    counts = []
    for size in small, small, large:  # The first time is for imports.
        job = work(size)
        with calls_on_the_loop() as calls:
            await job
        counts.append(calls[0])
    assert counts[2] < counts[1] * 1.5 + 2000


def web(schemas, operations):
    links = {
        f"S{n}": record(id=STRING, **{f"p{k}": ref(f"S{(n * 5 + k) % schemas}") for k in range(5)})
        for n in range(schemas)
    }
    paths = {f"/things{n}": posting(ref(f"S{n}"), operationId=f"op{n}")["paths"]["/things"] for n in range(operations)}
    return document(schemas=links) | {"paths": paths}


async def test_loading():
    await assert_does_not_grow(lambda size: OpenAPIPlugin.load(web(size, size), fixed_arguments={"id": "7"}), 2, 200)


async def test_the_first_run_of_a_plugin_from_the_constructor(model):
    """From 12 tools that are small to 12 that have to be cut. They are built, and encoded for the vendor."""
    model.always = "Done."
    client = model.client()
    await assert_does_not_grow(lambda size: Agent(client, tools=[OpenAPIPlugin(web(size, 12))]).run("Go"), 12, 400)


async def test_checking_and_writing_arguments():
    tool = tool_of(posting(record(a={"type": "array", "uniqueItems": True, "items": {"type": "object"}})))
    await assert_does_not_grow(lambda size: tool.invoke({"a": [{"id": n} for n in range(size)]}), 2, 5000)


async def test_reading_masking_and_shortening_an_answer():
    def call(size):
        body = '{"a":' * 150 + json.dumps([{"id": n, "key": "the-secret"} for n in range(size)]) + "}" * 150
        wire = Wire(httpx.Response(200, text=body, headers={"content-type": "application/json"}))
        tool = tool_of(document(), wire, auth=lambda request, _: request.headers.update({"x-token": "the-secret"}))
        return tool.invoke({}, ToolContext(result_chars=5000))

    await assert_does_not_grow(call, 2, 20_000)


@pytest.mark.parametrize(
    ("items", "are_unique"),
    [
        ([1, True, "1", [1], {"a": 1}, {"a": True}, None, 0, False, [], {}], True),
        ([1, 1.0], False),
        ([{"a": 1, "b": [2]}, {"b": [2], "a": 1}], False),
    ],
)
async def test_unique_items_are_compared_as_json(items, are_unique):
    tool = tool_of(posting(record(a={"type": "array", "uniqueItems": True})))
    if are_unique:
        await tool.invoke({"a": items})
    else:
        with pytest.raises(ToolError, match="uniqueItems"):
            await tool.invoke({"a": items})


async def test_first_calls_that_come_at_once_agree():
    tool = tool_of(posting(ref("S0"), schemas=web(50, 0)["components"]["schemas"]), wire := Wire(), payload="flat")
    await asyncio.gather(*(tool.invoke({"id": str(n)}) for n in range(20)))
    assert {json.loads(request.content)["id"] for request in wire.requests} == set(map(str, range(20)))


@pytest.fixture
def few_values(monkeypatch):
    for module in "limits", "yaml12":
        monkeypatch.setattr(f"openapi_plugins.document.{module}.MOST_VALUES", 1000)


@pytest.mark.parametrize(
    "rest",
    [
        b'{"openapi": "3.0.0", "x": [' + b"{}," * 500_000 + b"1]}",
        b'{"openapi": "3.0.0", "x": [' + (b"[" * 100 + b"]" * 100 + b",") * 900 + b"1]}" + b" " * 1_000_000,
        b"openapi: 3.0.0\nx:\n" + b"- {}\n" * 300_000,
    ],
    ids=["flat", "nested", "yaml"],
)
def test_too_many_values_are_refused_before_they_are_built(rest, few_values):
    tracemalloc.start()
    try:
        with pytest.raises(OpenAPIError, match="1,000 values"):
            parse_openapi(rest)
        assert tracemalloc.get_traced_memory()[1] < 5 * len(rest)
    finally:
        tracemalloc.stop()


def test_punctuation_in_strings_is_not_counted_as_values(few_values):
    words = 'a, "b", [c], {d}\\' * 100_000
    assert parse_openapi(json.dumps(document(description=words)).encode()).operations[0].description == words
