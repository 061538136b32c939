"""Our approvals and questions as elicitations, on one replica and on several. The client is the official one."""

import asyncio
from itertools import cycle

import httpx
import pytest
from mcp import Client, types
from pydantic import BaseModel
from starlette.responses import JSONResponse

from agent_pipeline import Agent, SQLiteHistoryProvider, ToolCall, tool
from agent_pipeline.testing import ScriptedClient
from agent_providers.mcp import MCPTools, MCPToolServer
from openapi_plugins import OpenAPIPlugin
from tests.support.peers.hosting import hosted

both_eras = pytest.mark.parametrize("mode", ["auto", "legacy"])
USERS = {"a": "alice", "b": "bob"}.get


class Seat(BaseModel):
    row: int
    note: str | None = None


@tool(external=True)
def choose_seat(flight: str) -> Seat:
    """Which seat?"""


@tool(external=True)
def choose_seats() -> list[Seat]:
    """Which seats?"""


def paying(paid):
    @tool(requires_approval=True)
    def pay(euros: int) -> str:
        paid.append(euros)
        return "Paid."

    return pay


def answering(*replies, asked=None):
    """Each reply is a form's content, or the name of another action."""
    replies = iter(replies)

    async def answer(context, question):
        if asked is not None:
            asked.append(question)
        reply = next(replies)
        return types.ElicitResult(
            **{"action": reply} if isinstance(reply, str) else {"action": "accept", "content": reply}
        )

    return {"elicitation_callback": answer}


@both_eras
async def test_the_clients_user_approves(mode):
    paid, asked = [], []
    user = answering({}, "decline", "cancel", asked=asked)
    async with MCPToolServer([paying(paid)], approve="ask").listen() as url:
        async with Client(url, mode=mode, **user) as client:
            results = [await client.call_tool("pay", {"euros": euros}) for euros in (1, 2, 3)]
        async with Client(url, mode=mode) as client:
            assert "does not take questions" in (await client.call_tool("pay", {"euros": 4})).content[0].text
    assert ([result.is_error for result in results], paid) == ([False, True, True], [1])
    assert asked[0].message == 'Allow pay? {"euros": 1}'


@both_eras
async def test_a_question_is_a_form(mode):
    asked = []
    user = answering({"row": 3}, {"row": "x"}, {"answer": '[{"row": 4}]'}, asked=asked)
    async with MCPToolServer([choose_seat, choose_seats]).listen() as url, Client(url, mode=mode, **user) as client:
        assert (await client.call_tool("choose_seat", {"flight": "SK1"})).structured_content["row"] == 3
        unfit = await client.call_tool("choose_seat", {"flight": "SK1"})
        assert unfit.is_error and "row" in unfit.content[0].text
        assert (await client.call_tool("choose_seats")).structured_content["result"][0]["row"] == 4
    assert asked[0].message == 'Which seat? {"flight": "SK1"}'
    assert {name: field["type"] for name, field in asked[0].requested_schema["properties"].items()} == {
        "row": "integer",
        "note": "string",
    }


@both_eras
async def test_a_served_agent_asks_and_goes_on_where_it_was(mode):
    paid = []
    model = ScriptedClient(
        ToolCall("1", "choose_seat", {"flight": "SK1"}), ToolCall("2", "pay", {"euros": 9}), "Booked."
    )
    booker = Agent(model, name="booker", description="Books.", tools=[choose_seat, paying(paid)]).as_tool()
    [argument] = booker.parameters["required"]
    server = MCPToolServer([booker], approve="ask")
    async with server.listen() as url, Client(url, mode=mode, **answering({"row": 3}, {})) as client:
        assert (await client.call_tool("booker", {argument: "Book"})).content[0].text == "Booked."
    assert (paid, len(model.requests)) == ([9], 3)


@both_eras
async def test_a_client_approves_nothing_within_an_agent_unless_it_is_trusted(mode):
    paid = []
    model = ScriptedClient(ToolCall("1", "pay", {"euros": 9}), "Done.")
    booker = Agent(model, name="booker", description="Books.", tools=[paying(paid)]).as_tool()
    [argument] = booker.parameters["required"]
    async with MCPToolServer([booker]).listen() as url, Client(url, mode=mode, **answering({})) as client:
        assert 'approve="ask"' in (await client.call_tool("booker", {argument: "Book"})).content[0].text
    assert paid == []


@both_eras
async def test_another_servers_question_is_passed_on(mode, notes_server):
    async with (
        MCPTools.http(f"{notes_server.url}/open/mcp") as inner,
        MCPToolServer(inner).listen() as url,
        Client(url, mode=mode, **answering({"seat": "2B"})) as client,
    ):
        assert (await client.call_tool("book", {"flight": "SK1"})).content[0].text == "SK1: 2B, meal false"


@both_eras
async def test_an_approved_operation_says_that_there_are_more_pages(mode):
    page = {"name": "page", "in": "query", "schema": {"type": "integer"}}
    paths = {"/": {"get": {"operationId": "orders", "parameters": [page]}}}
    document = {"openapi": "3.1.0", "info": {"title": "shop"}, "paths": paths}
    async with hosted(JSONResponse([{"id": 1}], headers={"link": '</?page=2>; rel="next"'})) as api:
        plugin = OpenAPIPlugin(document, server_url=api, requires_approval=["orders"])
        async with (
            MCPToolServer(plugin, approve="ask").listen() as url,
            Client(url, mode=mode, **answering({})) as client,
        ):
            assert "there are more" in (await client.call_tool("shop-orders")).content[0].text


def balanced(*replicas):
    turns = cycle(replicas)

    async def app(scope, receive, send):
        if scope["type"] == "http":
            await next(turns)(scope, receive, send)

    return app


async def test_a_question_is_answered_on_another_replica(tmp_path):
    paid = []
    async with SQLiteHistoryProvider(tmp_path / "a.db") as one, SQLiteHistoryProvider(tmp_path / "a.db") as two:
        replicas = [MCPToolServer([paying(paid)], approve="ask", history=history) for history in (one, two)]
        async with hosted(balanced(*replicas)) as url, Client(f"{url}/mcp", **answering({}, {})) as client:
            for euros in (1, 2):
                assert (await client.call_tool("pay", {"euros": euros})).content[0].text == "Paid."
        assert (paid, await one.list_sessions()) == ([1, 2], [])


async def test_a_client_with_a_session_is_served_by_every_replica():
    def double(n: int) -> int:
        return 2 * n

    app = balanced(*[MCPToolServer([double]) for _ in range(3)])
    async with hosted(app) as url, Client(f"{url}/mcp", mode="legacy") as client:
        assert [(await client.call_tool("double", {"n": n})).content[0].text for n in range(4)] == list("0246")


async def post_call(url, token, euros, state=None):
    """One round of a call of `pay` on protocol 2026-07-28, which approves if it has a state."""
    version, prefix = "2026-07-28", "io.modelcontextprotocol"
    meta = {f"{prefix}/protocolVersion": version, f"{prefix}/clientCapabilities": {"elicitation": {"form": {}}}}
    params = {"name": "pay", "arguments": {"euros": euros}, "_meta": meta}
    params |= {"inputResponses": {"pay": {"action": "accept"}}} | ({"requestState": state} if state else {})
    headers = {"mcp-protocol-version": version, "mcp-method": "tools/call", "mcp-name": "pay"}
    headers |= {"authorization": f"Bearer {token}", "accept": "application/json, text/event-stream"}
    async with httpx.AsyncClient(timeout=60) as http:
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return (await http.post(url, json=message, headers=headers)).json()


async def test_an_approval_fits_one_user_and_one_call_once():
    paid = []
    async with MCPToolServer([paying(paid)], approve="ask", authenticate=USERS).listen() as url:
        state = (await post_call(url, "a", 5))["result"]["requestState"]
        for other in (("b", 5, state), ("a", 500, state), ("a", 5, "another")):
            assert "unknown or spent" in (await post_call(url, *other))["error"]["message"]
        assert paid == []
        await asyncio.gather(*[post_call(url, "a", 5, state) for _ in range(3)])
        assert "unknown or spent" in (await post_call(url, "a", 5, state))["error"]["message"]
    assert paid == [5]


async def test_a_session_is_its_users_alone():
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    alice, bob = ({"authorization": f"Bearer {token}"} for token in "ab")
    async with MCPToolServer([choose_seat], authenticate=USERS).listen() as url, httpx.AsyncClient() as http:
        opened = await http.post(
            url, json={"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}, headers=alice
        )
        session = {"mcp-session-id": opened.headers["mcp-session-id"]}
        ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}
        for method in ("POST", "GET", "DELETE"):
            assert (await http.request(method, url, json=ping, headers=session | bob)).status_code == 404
        assert (await http.post(url, json=ping, headers=session | alice)).status_code == 200
