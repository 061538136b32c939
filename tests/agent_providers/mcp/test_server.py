"""The official client against our server."""

import asyncio
import base64
import sys
from datetime import date
from types import SimpleNamespace

import httpx
import pytest
from mcp import Client, MCPError, StdioServerParameters
from pydantic import BaseModel, Field
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route

from agent_pipeline import File, Image, Text, ToolContext, ToolError, tool
from agent_providers.mcp import MCPTools, MCPToolServer
from openapi_plugins import OpenAPIPlugin
from tests.support.outside import ROOT
from tests.support.peers.hosting import hosted, until

both_eras = pytest.mark.parametrize("mode", ["auto", "legacy"])


def add(a: int, b: int) -> dict:
    """Add two numbers."""
    return {"sum": a + b}


def whoami(ctx: ToolContext) -> str:
    return f"{ctx.user} {ctx.deps}"


@both_eras
async def test_tools_are_listed_and_called(mode):
    def scan():
        return ["A scan:", Image(b"png", "image/png"), File(b"pdf", "application/pdf", name="a b.pdf")]

    def leak():
        raise RuntimeError("password=hunter2")

    async with MCPToolServer([add, scan, leak], name="sums").listen() as url, Client(url, mode=mode) as client:
        assert url.startswith("http://127.0.0.1:")
        first = (await client.list_tools()).tools[0]
        assert not first.annotations.read_only_hint
        assert (first.name, first.description, first.input_schema["required"]) == (
            "add",
            "Add two numbers.",
            ["a", "b"],
        )
        assert (await client.call_tool("add", {"a": 1, "b": 2})).structured_content == {"sum": 3}
        text, image, file = (await client.call_tool("scan")).content
        assert (text.text, base64.b64decode(image.data), file.resource.mime_type) == (
            "A scan:",
            b"png",
            "application/pdf",
        )
        invalid, failed = await client.call_tool("add", {"a": "x"}), await client.call_tool("leak")
        assert invalid.is_error and "Invalid arguments" in invalid.content[0].text
        assert (failed.is_error, failed.content[0].text) == (True, "The tool leak failed.")
        with pytest.raises(MCPError, match="no tool named 'other'"):
            await client.call_tool("other")


async def test_the_sample_serves_over_stdio():
    sample = StdioServerParameters(command=sys.executable, args=[str(ROOT / "samples" / "mcp_server.py")])
    async with Client(sample) as client:
        assert (await client.call_tool("count_words", {"text": "one two three"})).content[0].text == "3"


async def test_an_openapi_plugin_is_served():
    async def light(request):
        return JSONResponse({"id": request.path_params["id"], "on": True})

    id = {"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}
    operation = {"operationId": "get_light", "parameters": [id], "responses": {"200": {"description": "A light"}}}
    document = {"openapi": "3.1.0", "info": {"title": "L", "version": "1"}, "paths": {"/{id}": {"get": operation}}}
    async with hosted(Starlette(routes=[Route("/{id:int}", light)])) as api:
        plugin = OpenAPIPlugin(document, name="lights", server_url=api)
        async with MCPToolServer(plugin).listen() as url, Client(url) as client:
            assert (await client.list_tools()).tools[0].annotations.read_only_hint
            assert (await client.call_tool("lights-get_light", {"id": 3})).structured_content == {"id": 3, "on": True}
    with pytest.raises(ValueError, match="lights-get_light requires approval"):
        MCPToolServer(OpenAPIPlugin(document, name="lights", server_url=api, requires_approval=["get_light"]))


@both_eras
async def test_cancelling_stops_the_tool(mode):
    events = []

    async def hang():
        events.append("started")
        try:
            await asyncio.Event().wait()
        finally:
            events.append("cancelled")

    async with MCPToolServer([hang]).listen() as url, Client(url, mode=mode) as client:
        call = asyncio.create_task(client.call_tool("hang"))
        await until(lambda: events)
        call.cancel()
        await until(lambda: events == ["started", "cancelled"])


async def test_a_tool_that_requires_approval_is_never_served_unguarded():
    paid = []

    @tool(requires_approval=lambda arguments: arguments["amount"] > 10)
    def pay(amount: int):
        paid.append(amount)

    with pytest.raises(ValueError, match="pay requires approval"):
        MCPToolServer([pay])

    async def approve(ctx):
        return {20: True, 30: "Too much.", 40: 1, 50: False}[ctx.arguments["amount"]]

    async with MCPToolServer([pay], approve=approve).listen() as url, Client(url) as client:
        results = [await client.call_tool("pay", {"amount": amount}) for amount in (5, 20, 30, 40, 50, 60)]
    assert [result.is_error for result in results] == [False, False, True, True, True, True]
    assert "Too much." in results[2].content[0].text

    toolset = SimpleNamespace(tools=[])
    async with MCPToolServer(toolset).listen() as url, Client(url) as client:
        toolset.tools.append(pay)
        assert "nobody to approve" in (await client.call_tool("pay", {"amount": 70})).content[0].text
    assert paid == [5, 20]


async def test_tools_and_middleware_know_the_caller():
    async def no_bob(ctx, call_next):
        if ctx.user == "bob":
            raise ToolError("Not for bob.")
        return await call_next(ctx)

    server = MCPToolServer([whoami], authenticate={"a": "alice", "b": "bob"}.get, function_middleware=[no_bob], deps=1)
    async with server.listen() as url:
        async with MCPTools.http(url, token=lambda: "a\n") as alice, MCPTools.http(url, token="b") as bob:
            assert await alice.tool("whoami").invoke({}) == "alice 1"
            with pytest.raises(ToolError, match="Not for bob"):
                await bob.tool("whoami").invoke({})
        for token in (None, "wrong"):
            with pytest.raises(ToolError, match="HTTP 401"):
                await MCPTools.http(url, token=token).__aenter__()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "other.example"}, 421),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "tools.example:443", "origin": "https://tools.example"}, 200),
        ({"origin": "http://localhost:3000"}, 200),
    ],
)
async def test_only_allowed_hosts_and_origins_are_served(headers, status):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    async with MCPToolServer([add], allowed_hosts=["tools.example"]).listen() as url, httpx.AsyncClient() as http:
        request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
        assert (await http.post(url, json=request, headers=headers)).status_code == status


async def test_the_server_can_be_mounted_in_another_app():
    app = Starlette(routes=[Mount("/tools", MCPToolServer([add]))])
    async with hosted(app) as url, Client(f"{url}/tools/mcp") as client:
        assert (await client.call_tool("add", {"a": 1, "b": 1})).structured_content == {"sum": 2}


async def test_half_a_surrogate_pair_breaks_no_connection():
    def list_files(start: str):
        return {"plain": "caf\udce9", "escaped": '{"name": "caf\\udce9"}'}[start]

    async with MCPToolServer([list_files]).listen() as url, MCPTools.http(url) as tools:
        [served] = tools.tools
        assert await served.invoke({"start": "plain"}) == "caf?"
        assert await served.invoke({"start": "escaped"}) == '{"name": "caf\\udce9"}'
        with pytest.raises(ToolError, match=r"Invalid arguments.*surrogate"):
            await served.invoke({"start": "\ud800"})


class Order(BaseModel):
    id: int
    day: date = Field(serialization_alias="placed")


@both_eras
async def test_a_return_type_is_an_output_schema(mode):
    def one() -> Order:
        return Order(id=1, day=date(2026, 1, 2))

    def many(count: int) -> list[Order]:
        return [one()] * count

    def broken() -> Order:
        return {"id": "x"}

    def parts() -> list[Text]:
        return [Text("a")]

    order = {"id": 1, "placed": "2026-01-02"}
    # This client checks each structured result against the schema.
    async with MCPToolServer([one, many, broken, parts]).listen() as url, Client(url, mode=mode) as client:
        schemas = [tool.output_schema for tool in (await client.list_tools()).tools]
        assert [schema and schema["required"] for schema in schemas] == [[*order], ["result"], [*order], None]
        assert (await client.call_tool("one")).structured_content == order
        for count in (0, 2):
            assert (await client.call_tool("many", {"count": count})).structured_content == {"result": [order] * count}
        unfit = await client.call_tool("broken")
        assert unfit.is_error and "The tool ran" in unfit.content[0].text and '"x"' in unfit.content[1].text


@both_eras
async def test_reports_are_progress(mode):
    async def work(context: ToolContext):
        for step in ("Reading", "Writing"):
            await context.report(step)
        await until(lambda: len(heard) == 2)

    async def hear(progress, total, message):
        heard.append((progress, message))

    heard = []
    async with MCPToolServer([work]).listen() as url, Client(url, mode=mode) as client:
        await client.call_tool("work", progress_callback=hear)
    assert heard == [(1, "Reading"), (2, "Writing")]
