"""The command as an MCP client that logs in and answers questions, and as the server of a large API."""

import asyncio
import json
import shlex
import sys

import pexpect
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

from agent_pipeline import Answer, ToolError
from agent_providers.mcp import MCPTools
from tests.support.model_server import call
from tests.support.peers.hosting import hosted
from tests.support.peers.mcp_callers import calling

CHAT = ("chat", "--model", "openai:test")
BROWSER = "import sys, urllib.request as r; r.urlopen(r.Request(sys.argv[1], headers=dict(user=sys.argv[2])))"


def browser_of(user):
    """Python's `webbrowser` starts this in the background, since it ends with an ampersand."""
    return f"{shlex.join([sys.executable, '-S', '-c', BROWSER])} %s {user} &"


def test_a_login_in_the_browser_is_kept_for_the_next_command(cli, model, notes_server):
    model.script(*[call("whoami"), "ok"] * 2)
    for user in ("ada", "bob"):
        cli(*CHAT, "Who?", "--mcp", f"{notes_server.url}/mcp", BROWSER=browser_of(user))
        assert model.tool_results()[-1] == "ada"


def test_client_credentials_come_from_the_environment(cli, model, notes_server):
    model.script(call("whoami"), "ok")
    robot = {"MCP_CLIENT_ID": "robot", "MCP_CLIENT_SECRET": "robot-secret", "MCP_RESOURCE": notes_server.url}
    cli(*CHAT, "Who?", "--mcp", f"{notes_server.url}/mcp", **robot, MCP_ISSUER=notes_server.url)
    assert model.tool_results() == ["robot"]


def test_a_servers_question_is_asked_at_the_terminal(command, environment, model, notes_server):
    model.script(call("book", flight="SK1"), "Booked.")
    arguments = [*CHAT, "Book", "--mcp", f"{notes_server.url}/open/mcp"]
    with pexpect.spawn(command, arguments, env=environment, encoding="utf-8", timeout=90) as chat:
        chat.expect_exact("Which seat on SK1?")
        for prompt, answer in (("seat:", "12A"), ("meal", "perhaps"), ("seat:", "12A"), ("meal", "y")):
            chat.expect_exact(prompt)
            chat.sendline(answer)
        chat.expect_exact("Booked.")
    assert model.tool_results() == ["SK1: 12A, meal true"]


async def test_a_large_api_is_served_as_a_search(tmp_path):
    zebras = [{"id": n, "name": f"Zebra {n}"} for n in range(5)]

    async def answer(request):
        if request.method == "DELETE":
            zebras.clear()
        page = int(request.query_params.get("page", 1))
        more = {"link": f'<{request.url.include_query_params(page=page + 1)}>; rel="next"'} if page < 3 else {}
        return JSONResponse(zebras[2 * page - 2 : 2 * page], headers=more)

    record = {"type": "object", "properties": {"id": {"type": "integer"}, "name": {"type": "string"}}}
    records = {"description": "", "content": {"application/json": {"schema": {"type": "array", "items": record}}}}
    page = {"name": "page", "in": "query", "schema": {"type": "integer"}}
    paths = {f"/thing{n}": {"get": {"summary": f"Thing {n}"}} for n in range(200)}
    paths["/zebras"] = {
        "get": {"operationId": "listZebras", "parameters": [page], "responses": {"200": records}},
        "delete": {"operationId": "release"},
    }
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.1.0", "info": {"title": "zoo"}, "paths": paths}))
    async with hosted(Starlette(routes=[Route("/zebras", answer, methods=["GET", "DELETE"])])) as api:
        flags = ["--openapi", tmp_path / "api.json", "--server-url", api, "--ask"]
        async with MCPTools.stdio(sys.executable, ["-m", "agent_cli", "serve", "mcp", *flags]) as server:
            find_tools, call_tool = server.tools
            found = await find_tools.invoke({"query": "list zebras", "limit": 1})
            [match] = json.loads(found)
            assert match["parameters"]["properties"].keys() >= {"page", "_all_pages", "_fields"}
            assert "there are more" in str(await call_tool.invoke({"name": match["name"]}))
            every = {"name": match["name"], "arguments": {"_all_pages": True, "_fields": ["id"]}}
            assert json.loads(await call_tool.invoke(every)) == [{"id": n} for n in range(5)]
            with pytest.raises(ToolError, match="Search with find_tools"):
                await call_tool.invoke({"name": "absent"})

            agent = calling("call_tool", server, name="zoo-release")
            [question] = (await agent.run("Release them", session="s")).pending
            assert "zoo-release" in question.arguments["question"] and zebras
            await agent.resume("s", {question.id: Answer({})})
    assert zebras == []


async def test_a_failed_login_names_variables_and_no_python(cli, notes_server):
    robot = {"MCP_CLIENT_ID": "robot", "MCP_CLIENT_SECRET": "robot-secret", "MCP_ISSUER": notes_server.url}
    async with hosted(Starlette(routes=[Mount("/", Response(status_code=401))])) as locked:
        for url, given, named in [
            (locked, {}, ["MCP_TOKEN", "MCP_CLIENT_ID"]),
            (locked, {"MCP_TOKEN": "expired"}, ["MCP_TOKEN"]),
            (locked, {"MCP_RESOURCE": "https://notes.invalid/#top"}, ["MCP_RESOURCE"]),
            (notes_server.url, robot | {"MCP_ISSUER": locked}, []),
        ]:
            told = (await asyncio.to_thread(cli, *CHAT, "Hi", "--mcp", f"{url}/mcp", status=1, **given)).stderr
            assert all(name in told for name in named) and "=" not in told, told
