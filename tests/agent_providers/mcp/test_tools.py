"""Our client against npm's reference servers over stdio, and a server on the Python SDK."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager

import pytest
from starlette.responses import PlainTextResponse

from agent_pipeline import Agent, AgentError, Image, Progress, ToolCall, ToolError
from agent_pipeline.testing import ScriptedClient
from agent_providers.mcp import MCPTools
from tests.support.outside import program
from tests.support.peers import mcp_server
from tests.support.peers.hosting import hosted, until
from tests.support.peers.mcp_callers import calling
from tests.support.programs import run_python


def child(**settings):
    return MCPTools.stdio(sys.executable, [mcp_server.__file__], **settings)


def legacy(app):
    """As a server from before protocol 2026-07-28, which has sessions."""

    async def refuse_modern(scope, receive, send):
        is_modern = (b"mcp-protocol-version", b"2026-07-28") in scope.get("headers", ())
        await (PlainTextResponse("No session", 400) if is_modern else app)(scope, receive, send)

    return refuse_modern


@asynccontextmanager
async def over_http(events=None, wrap=lambda app: app, **settings):
    async with (
        hosted(wrap(mcp_server.make_server(events).streamable_http_app())) as url,
        MCPTools.http(f"{url}/mcp", **settings) as tools,
    ):
        yield tools


both_eras = pytest.mark.parametrize("wrap", [lambda app: app, legacy], ids=["modern", "legacy"])


@pytest.fixture(scope="module")
async def everything():
    async with MCPTools.stdio(program("mcp-server-everything"), ["stdio"], env={"GIVEN": "yes"}) as tools:
        yield tools


async def test_an_agent_calls_a_tool_through_function_middleware(everything, ask):
    async def double(ctx, call_next):
        return await call_next(ctx.replace(arguments={name: 2 * value for name, value in ctx.arguments.items()}))

    client = ScriptedClient(ToolCall("1", "get-sum", {"a": 2, "b": 3}), "Done.")
    response = await ask(Agent(client, tools=[everything], function_middleware=[double]), "Add")
    assert response.messages[1].tool_results[0].text == "The sum of 4 and 6 is 10."


async def test_an_image_reaches_the_model(everything):
    client = ScriptedClient(ToolCall("1", "get-tiny-image", {}), "Seen.")
    await Agent(client, tools=[everything]).run("Look")
    [image] = [part for part in client.requests[1].messages[-1].tool_results[0].parts if isinstance(part, Image)]
    assert (image.media_type, image.data[:4]) == ("image/png", b"\x89PNG")


async def test_structured_results_links_and_resources(everything):
    weather = await everything.tool("get-structured-content").invoke({"location": "Chicago"})
    assert weather.keys() == {"temperature", "conditions", "humidity"}
    assert "demo://resource" in await everything.tool("get-resource-links").invoke({"count": 1})
    parts = await everything.tool("get-resource-reference").invoke({"resourceType": "Blob", "resourceId": 2})
    assert b"Resource 2" in parts[1].data


async def test_the_child_gets_only_the_variables_that_it_is_given(everything):
    variables = json.loads(await everything.tool("get-env").invoke({}))
    assert variables["GIVEN"] == "yes"
    assert variables.keys() <= {"GIVEN", "HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"}


async def test_calls_from_many_tasks_share_one_connection(everything):
    answers = await asyncio.gather(*[everything.tool("echo").invoke({"message": str(n)}) for n in range(20)])
    assert answers == [f"Echo: {n}" for n in range(20)]


async def test_writing_a_file_waits_for_approval(tmp_path):
    path = tmp_path / "note.txt"
    client = ScriptedClient(ToolCall("1", "fs-write_file", {"path": str(path), "content": "é"}), "Written.")
    server = MCPTools.stdio(
        program("mcp-server-filesystem"),
        [tmp_path],
        name="fs",
        requires_approval=lambda tool: not tool.annotations.read_only_hint,
    )
    async with server as files:
        agent = Agent(client, tools=[files])
        assert (await agent.run("Write", session="s")).status == "needs_approval"
        assert not path.exists()
        await agent.resume("s", {"1": True})
        assert await files.tool("read_text_file").invoke({"path": str(path)}) == "é"
        with pytest.raises(ToolError, match="ENOENT"):
            await files.tool("read_text_file").invoke({"path": str(tmp_path / "absent")})
        (tmp_path / "a.png").write_bytes(b"\x89PNG")
        picture = await files.tool("read_media_file").invoke({"path": str(tmp_path / "a.png")})
        assert picture == [Image(b"\x89PNG", "image/png")]


async def test_a_dead_child_is_an_error_and_the_next_call_starts_another():
    async with child() as tools:
        first = await tools.tool("pid").invoke({})
        with pytest.raises(ToolError, match="outcome is unknown"):
            await tools.tool("die").invoke({})
        [second] = set(await asyncio.gather(*[tools.tool("pid").invoke({}) for _ in range(3)]))
        assert second != first
        kept = tools.tool("pid")
    with pytest.raises(ProcessLookupError):
        os.kill(int(second), 0)
    with pytest.raises(ToolError, match="is closed"):
        await kept.invoke({})


def test_a_toolset_follows_run_sync_and_ends_with_the_program():
    code = f"""
import asyncio, sys
from agent_pipeline import Agent, ToolCall
from agent_pipeline.testing import ScriptedClient
from agent_providers.mcp import MCPTools
tools = asyncio.run(MCPTools.stdio({program("mcp-server-everything")!r}, ["stdio"]).__aenter__())
agent = Agent(ScriptedClient(*[ToolCall("1", "echo", dict(message="hi")), "Done."] * 2), tools=[tools])
for _ in range(2):
    print(agent.run_sync("Go").messages[1].tool_results[0].text)
"""
    assert run_python("-c", code) == "Echo: hi\n" * 2


@both_eras
async def test_results_over_http(wrap):
    events = []
    async with over_http(events, wrap) as tools:
        assert tools.instructions == "Be kind."
        with pytest.raises(ToolError, match="'city' is a required property"):
            await tools.tool("weather").invoke({})
        assert events == []
        assert await tools.tool("weather").invoke({"city": "Oslo"}) == {"city": "Oslo", "degrees": 21}
        assert len(await tools.tool("large").invoke({"size": 2_000_000})) == 2_000_000
        text, value = await tools.tool("summary").invoke({})
        assert (text.text, value) == ("Found one.", {"id": 7})


@both_eras
async def test_cancelling_stops_the_call_on_the_server(wrap):
    events = []
    async with over_http(events, wrap) as tools:
        call = asyncio.create_task(tools.tool("hang").invoke({}))
        await until(lambda: events)
        call.cancel()
        await until(lambda: events == ["started", "cancelled"])
        tools.tool("hang").timeout = 0.1
        with pytest.raises(ToolError, match="timed out"):
            await tools.tool("hang").invoke({})
        assert await tools.tool("large").invoke({"size": 1}) == "x"


@both_eras
async def test_a_restarted_http_server_is_found_again(wrap):
    def start(port=0):
        return hosted(wrap(mcp_server.make_server().streamable_http_app()), port)

    async with start() as url:
        tools = await MCPTools.http(f"{url}/mcp").__aenter__()
    port, large = int(url.rpartition(":")[2]), tools.tool("large")
    async with start(port):
        assert await large.invoke({"size": 1}) == "x"
    for words in ("was lost", "Cannot connect"):
        with pytest.raises(ToolError, match=words):
            await large.invoke({"size": 1})
    async with start(port):
        assert await large.invoke({"size": 2}) == "xx"
        await tools.aclose()


async def test_a_gateway_that_fails_leaves_the_outcome_unknown():
    def gateway(app):
        async def forward(scope, receive, send):
            is_call = (b"mcp-method", b"tools/call") in scope.get("headers", ())
            await (faults.pop() if is_call and faults else app)(scope, receive, send)

        return forward

    faults = [PlainTextResponse("Timed out", 504)]
    async with over_http(wrap=gateway) as tools:
        with pytest.raises(ToolError, match="HTTP 504, so the call's outcome is unknown"):
            await tools.tool("large").invoke({"size": 1})
        assert await tools.tool("large").invoke({"size": 1}) == "x"


async def test_a_tool_that_the_server_gains_is_offered():
    async with over_http() as tools:
        await tools.tool("grow").invoke({})
        await until(lambda: "grown" in [tool.name for tool in tools.tools])


async def test_names_that_vendors_refuse_are_mended_and_stay_apart():
    async with over_http(include=["files*", "n*"], name="my.server") as tools:
        assert [await tool.invoke({}) for tool in tools.tools] == ["files.read", "files_read", "n" * 100]
        assert len({tool.name for tool in tools.tools}) == 3
        assert tools.tool("files_read").name == "my_server-files_read"


async def test_a_mistyped_guard_is_an_error():
    with pytest.raises(ValueError, match="requires_approval='wether' matches none"):
        async with over_http(requires_approval=["wether"]):
            pass


@pytest.mark.parametrize(
    ("command", "args", "words"),
    [
        ("no-such-program", [], "No such file"),
        (sys.executable, ["-c", "pass"], "It exited"),
        (sys.executable, ["-c", "import sys; sys.stdin.read()"], "did not answer in 1 s"),
    ],
)
async def test_a_server_that_does_not_start(command, args, words):
    with pytest.raises(ToolError, match=words):
        async with MCPTools.stdio(command, args, connect_timeout=1 if "answer" in words else 60):
            pass


async def test_a_refusal_names_its_status_and_no_secret():
    async with hosted(PlainTextResponse("No", 401)) as url:
        with pytest.raises(ToolError, match=r"HTTP 401\. Check token=") as caught:
            async with MCPTools.http(f"{url}/mcp?key=secret", token="secret"):
                pass
    assert "secret" not in str(caught.value)


async def test_tools_outside_the_block_are_an_error():
    with pytest.raises(AgentError, match="async with"):
        await Agent(ScriptedClient("Hi"), tools=[child()]).run("Hi")


async def test_progress_reaches_a_nested_listener(everything):
    agent = calling("trigger-long-running-operation", everything, duration=0.3, steps=3)
    async with agent.stream("Go", nested=True) as stream:
        reports = [update.part.text async for update in stream if isinstance(update.part, Progress)]
    assert reports[:2] == ["1 of 3", "2 of 3"]  # The last may arrive with the result.


async def test_resources(everything):
    listed = await everything.list_resources()
    [document] = await everything.read_resource(listed[0].uri)
    assert document.startswith("# ")
    assert "demo://resource/dynamic/blob/{resourceId}" in [getattr(item, "uri_template", "") for item in listed]
    [file] = await everything.read_resource("demo://resource/dynamic/blob/2")
    assert b"Resource 2" in file.data
    with pytest.raises(ToolError, match="not found"):
        await everything.read_resource("demo://absent")
    # They are also tools, for a model that is to choose what it reads.
    assert listed[0].uri in (await calling("list_resources", everything.list_resources).run("List")).text
    reader = calling("read_resource", everything.read_resource, uri=listed[0].uri)
    assert document[:20] in (await reader.run("Read")).text


async def test_a_prompt_is_an_agents_input(everything):
    assert "args-prompt" in [prompt.name for prompt in await everything.list_prompts()]
    client = ScriptedClient("Sunny.")
    await Agent(client).run(await everything.get_prompt("args-prompt", {"city": "Oslo"}))
    assert "Oslo" in client.requests[0].messages[0].text
    with pytest.raises(ToolError, match="city"):
        await everything.get_prompt("args-prompt")


async def test_an_output_schema_says_what_a_tool_returns():
    async with over_http() as tools:
        assert tools.tool("weather").returns["properties"].keys() == {"city", "degrees"}
        assert tools.tool("large").returns is None
        assert (await tools.list_resources(), await tools.list_prompts()) == ([], [])
