"""Servers that stray from the specification, or use its rarer parts. No SDK would send these answers."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager

import pytest
from jsonschema import Draft202012Validator
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from agent_pipeline import Image, Text, ToolError
from agent_providers.mcp import MCPTools
from tests.support.peers.hosting import hosted, until

SOUND = {"name": "sound", "inputSchema": {"type": "object"}}
RAN = {"content": [{"type": "text", "text": "ran"}]}


@asynccontextmanager
async def connected(answers, *, modern=False, sessions=None):
    """`answers` maps a method to its result, or to a function from the message to a result or an HTTP response."""
    sessions = [] if sessions is None else sessions
    about = {"capabilities": {"tools": {"listChanged": "subscriptions/listen" in answers}}}
    if modern:
        greeting = {"server/discover": about | {"supportedVersions": ["2026-07-28"]}}
    else:
        greeting = {
            "initialize": about | {"protocolVersion": "2025-11-25", "serverInfo": {"name": "s", "version": "1"}}
        }
    answers = greeting | {"tools/list": {"tools": [SOUND]}, "tools/call": RAN} | answers

    async def post(request):
        if "id" not in (message := await request.json()):
            return Response(status_code=202)
        reply = {"jsonrpc": "2.0", "id": message["id"]}
        if (answer := answers.get(message["method"])) is None:
            return JSONResponse(reply | {"error": {"code": -32601, "message": "Unknown."}})
        if isinstance(result := answer(message) if callable(answer) else answer, Response):
            return result
        if message["method"] == "initialize":
            sessions.append(str(len(sessions)))
        extra = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if modern else {}
        headers = {"mcp-session-id": sessions[-1]} if sessions else {}
        return JSONResponse(reply | {"result": extra | result}, headers=headers)

    async with hosted(Starlette(routes=[Route("/", post, methods=["POST"])])) as url, MCPTools.http(url) as server:
        yield server


def names(server):
    return [tool.name for tool in server.tools]


async def test_odd_definitions_are_mended_and_cost_no_other_tool(caplog):
    flagged = {"a": {"type": "string", "required": True}, "b": {"type": "string", "required": False}}
    schemas = {
        "flags": {"type": "object", "properties": flagged},
        "nested": {"type": "object", "properties": {"in": {"type": "object", "required": True, "properties": flagged}}},
        "list_for_map": {"type": "object", "properties": []},
        "nulls": {"type": "object", "properties": None, "required": None},
        "no_type": {"properties": {"a": {"type": "text", "minimum": "1"}, "b": "string"}},
        "absent": None,
    }
    listed = [{"name": name, "inputSchema": schema, "outputSchema": []} for name, schema in schemas.items()]
    async with connected({"tools/list": {"tools": [*listed, {"name": 7}, "junk", SOUND]}}) as server:
        assert names(server) == [*schemas, "sound"]
        for tool in server.tools:
            Draft202012Validator.check_schema(tool.parameters)
        assert server.tool("flags").parameters["required"] == ["a"]
        assert server.tool("nested").parameters["properties"]["in"]["required"] == ["a"]
    assert "7 is left out" in caplog.text


async def test_tools_that_a_model_cannot_call_are_not_offered():
    listed = [
        SOUND | {"name": "task", "execution": {"taskSupport": "required"}},
        SOUND | {"name": "maybe_task", "execution": {"taskSupport": "optional"}},
        SOUND | {"name": "app", "_meta": {"ui": {"visibility": ["app"]}}},
        SOUND | {"name": "both", "_meta": {"ui": {"visibility": ["app", "model"]}}},
    ]
    async with connected({"tools/list": {"tools": listed}}) as server:
        assert names(server) == ["maybe_task", "both"]


@pytest.mark.parametrize(
    ("second", "expected"),
    [({"tools": [SOUND | {"name": "more"}]}, ["sound", "more"]), ({"tools": [SOUND], "nextCursor": ""}, ["sound"])],
    ids=["a cursor", "the end"],
)
async def test_an_empty_cursor(second, expected):
    def listing(message):
        return second if "cursor" in message["params"] else {"tools": [SOUND], "nextCursor": ""}

    async with connected({"tools/list": listing}, modern=True) as server:
        assert names(server) == expected


async def test_no_part_of_a_result_is_lost():
    def text(words):
        return {"type": "text", "text": words}

    def image(data):
        return {"content": [{"type": "image", "mimeType": "image/png", "data": data}]}

    picture = Image(b"\x89PNG\xfb\xff", "image/png")
    orders = {"result": [{"id": 4711}]}
    cases = [
        ({"structuredContent": {"paid": True}}, {"paid": True}),
        ({"content": None, "structuredContent": {"paid": True}}, {"paid": True}),
        ({"content": "plain"}, "plain"),
        ({"content": [text("Found one.")], "structuredContent": orders}, [Text("Found one."), orders]),
        ({"content": [text('{"id": 4711}')], "structuredContent": orders}, '{"id": 4711}'),
        ({"content": [text("a"), {"type": "video"}]}, "a\n[A part of the result could not be read: {'type': 'video'}]"),
        (image(f"data:image/png;base64,{picture.base64}"), [picture]),
        (image(base64.urlsafe_b64encode(picture.data).decode() + "\n"), [picture]),
        (
            image("https://example.com/a.png"),
            "[The server sent image data that is not base64, so it could not be read.]",
        ),
    ]
    async with connected({"tools/call": lambda message: cases[message["params"]["arguments"]["n"]][0]}) as server:
        assert [await server.tool("sound").invoke({"n": n}) for n in range(len(cases))] == [case[1] for case in cases]


@pytest.mark.parametrize(
    "answer",
    [
        {"content": [], "isError": "maybe"},
        Response("{", media_type="application/json"),
        Response("<html>"),
        Response(status_code=202),
    ],
)
async def test_an_unreadable_answer_leaves_the_outcome_unknown(answer):
    async with connected({"tools/call": lambda message: answer}) as server:
        with pytest.raises(ToolError, match="outcome is unknown"):
            await server.tool("sound").invoke({})


@pytest.mark.parametrize(("status", "count"), [(429, 1), (403, 1), (400, 1), (503, 1), (404, 2)])
async def test_only_a_forgotten_session_is_replaced(status, count):
    sessions, refusals = [], [Response(status_code=status)]
    answers = {"tools/call": lambda message: refusals.pop() if refusals else RAN, "ping": {}}
    async with connected(answers, sessions=sessions) as server:
        if status != 404:
            with pytest.raises(ToolError, match=f"HTTP {status}"):
                await server.tool("sound").invoke({})
        assert await server.tool("sound").invoke({}) == "ran"
    assert len(sessions) == count


async def test_a_change_is_seen_after_the_stream_of_changes_has_dropped():
    listed, drop = [SOUND], asyncio.Event()

    async def events(message):
        meta = {"io.modelcontextprotocol/subscriptionId": message["id"]}
        params = {"_meta": meta, "notifications": {"toolsListChanged": True}}
        notice = {"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": params}
        yield f"data: {json.dumps(notice)}\n\n"
        await drop.wait()

    def listing(message):
        listings.append(message)
        return {"tools": listed}

    listings = []
    answers = {
        "tools/list": listing,
        "subscriptions/listen": lambda message: StreamingResponse(events(message), media_type="text/event-stream"),
    }
    async with connected(answers, modern=True) as server:
        await until(lambda: len(listings) == 2)  # Once on connecting, and once when the stream has opened.
        listed.append(SOUND | {"name": "new"})
        drop.set()
        await until(lambda: "new" in names(server))
