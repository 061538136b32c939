"""A server's elicitation as a pending call."""

import asyncio

import pytest

from agent_pipeline import (
    Agent,
    Answer,
    InMemoryHistoryProvider,
    SessionError,
    SQLiteHistoryProvider,
    ToolCall,
    ToolError,
    tool,
)
from agent_pipeline.testing import ScriptedClient
from agent_providers.mcp import MCPTools, MCPToolServer
from tests.support.outside import program
from tests.support.peers.mcp_callers import calling


@pytest.fixture(params=["/open/mcp", "/open/sse"])
async def server(notes_server, request):
    async with MCPTools.http(notes_server.url + request.param) as server:
        yield server


async def test_a_form_is_a_question(server, ask):
    agent = calling("book", server, flight="SK1")
    [question] = (await ask(agent, "Book", session="s")).pending
    assert (question.name, question.is_question) == ("ask", True)
    assert (question.arguments["question"], question.schema["required"]) == ("Which seat on SK1?", ["seat"])
    with pytest.raises(SessionError, match="seat"):
        await agent.resume("s", {question.id: Answer({"seat": 12})})
    assert (await agent.resume("s", {question.id: Answer({"seat": "12A"})})).text == "SK1: 12A, meal false"

    [question] = (await ask(agent, "Again", session="s")).pending
    assert (await agent.resume("s", {question.id: False})).text == "SK1: decline"


async def test_an_address_to_open_is_an_approval(server):
    agent = calling("pay", server)
    [visit] = (await agent.run("Pay", session="s")).pending
    assert (visit.name, visit.arguments["url"], visit.is_question) == ("open_url", "https://pay.example/7", False)
    assert (await agent.resume("s", {visit.id: True})).text == "accept"


async def test_a_call_that_needs_a_visit_first_is_sent_again_after_it(server):
    agent = calling("calendar", server)
    [visit] = (await agent.run("Look", session="s")).pending
    assert "did not run" in (await agent.resume("s", {visit.id: False})).text
    [visit] = (await agent.run("Look", session="s")).pending
    assert (visit.name, visit.arguments["url"]) == ("open_url", "https://a.example/")
    assert (await agent.resume("s", {visit.id: True})).text == "Connected."


async def test_each_answer_reaches_its_own_call(notes_server):
    async with MCPTools.http(f"{notes_server.url}/open/mcp") as server:
        agents = [calling("book", server, flight=f"F{n}") for n in range(8)]
        waiting = await asyncio.gather(*[agent.run("Book", session="s") for agent in agents])
        for n in (3, 7, 0, 5, 1, 6, 2, 4):
            [question] = waiting[n].pending
            assert question.arguments["question"] == f"Which seat on F{n}?"
            done = await agents[n].resume("s", {question.id: Answer({"seat": str(n)})})
            assert done.text == f"F{n}: {n}, meal false"


async def test_a_question_that_names_no_call_never_goes_to_the_wrong_one(notes_server):
    client = ScriptedClient([ToolCall(name, "book", {"flight": name}) for name in ("A", "B")], "Done.")
    async with MCPTools.http(f"{notes_server.url}/open/sse") as server:
        response = await Agent(client, tools=[server]).run("Book both", session="s")
    assert all(f"on {call.id[0]}?" in call.arguments["question"] for call in response.pending)
    failures = [result.text for message in response.messages for result in message.tool_results]
    assert len(failures) + len(response.pending) == 2
    assert all("Call this tool by itself" in text for text in failures)


async def test_a_question_over_stdio():
    async with MCPTools.stdio(program("mcp-server-everything"), ["stdio"]) as server:
        agent = calling("trigger-elicitation-request", server)
        [question] = (await agent.run("Ask me", session="s")).pending
        assert "Ada" in (await agent.resume("s", {question.id: Answer({"name": "Ada"})})).text


async def test_without_a_session_nobody_waits(server):
    assert "session" in (await calling("book", server, flight="SK1").run("Book")).text
    with pytest.raises(ToolError, match="session"):
        await server.tool("book").invoke({"flight": "SK1"})


async def test_questions_can_be_turned_off(notes_server):
    async with MCPTools.http(f"{notes_server.url}/open/mcp", questions=False) as server:
        assert "does not support" in (await calling("book", server, flight="SK1").run("Book", session="s")).text


async def test_an_answer_after_the_connection_ended_does_not_run_the_call_again(notes_server):
    url, history = f"{notes_server.url}/open/mcp", InMemoryHistoryProvider()
    async with MCPTools.http(url) as server:
        [question] = (await calling("book", server, history, flight="SK1").run("Book", session="s")).pending
    async with MCPTools.http(url) as server:
        response = await calling("book", server, history).resume("s", {question.id: Answer({"seat": "1A"})})
    assert "outcome is unknown" in response.text


async def test_on_the_newest_protocol_another_connection_goes_on(tmp_path):
    @tool(external=True)
    def colour() -> str:
        """Which colour?"""

    async with MCPToolServer([colour]).listen() as url, SQLiteHistoryProvider(tmp_path / "a.db") as history:
        async with MCPTools.http(url) as server:
            [question] = (await calling("colour", server, history).run("Ask", session="s")).pending
        async with MCPTools.http(url) as server:
            response = await calling("colour", server, history).resume("s", {question.id: Answer({"answer": "red"})})
    assert response.text == "red"
