import re
from typing import Annotated

import pytest

from agent_pipeline import (
    Agent,
    Compaction,
    File,
    Image,
    Limits,
    SQLiteHistoryProvider,
    Team,
    ToolCall,
    ToolContext,
    ToolError,
    ToolSearch,
    tool,
)
from agent_pipeline.kit import file_reference
from agent_pipeline.testing import ScriptedClient

ZIP = File(b"PK\x03\x04" + bytes(range(256)), name="all.zip")
PNG = Image(b"\x89PNG\r\n\x1a\n" + bytes(24), name="chart.png")
TABLE = File("month,lämps\n".encode() * 5000, name="sales.csv")


def read_by_model(ctx):
    return "\n".join(m.text + "".join(result.text for result in m.tool_results) for m in ctx.messages)


def references(ctx):
    return re.findall(r"file:[0-9a-f]{8}", read_by_model(ctx))


def uploads_last(ctx):
    return ToolCall("", "upload", {"file": references(ctx)[-1]})


@pytest.fixture
def got():
    return []


@pytest.fixture
def upload(got):
    @tool
    def upload(file: File) -> str:
        """Upload a file."""
        got.append(file)
        return "Uploaded."

    return upload


async def test_a_users_file_reaches_a_function_and_history_stays_as_given(upload, got):
    agent = Agent(ScriptedClient(uploads_last, "ok"), tools=[upload])
    await agent.run(["Upload it.", ZIP], session="s")
    assert got == [ZIP]
    assert (await agent.history.get_messages("s"))[0].parts[1:] == (ZIP,)


async def test_optional_listed_and_described_parameters(got):
    @tool
    def send(files: list[File], logo: Annotated[Image | None, "At the top"] = None, more: File | None = None):
        got.extend([files, logo, more])

    def calls(ctx):
        return ToolCall("", "send", {"files": references(ctx), "logo": references(ctx)[1]})

    await Agent(ScriptedClient(calls, "ok"), tools=[send]).run([ZIP, PNG])
    assert got == [[ZIP, File(PNG.data, name="chart.png")], PNG, None]
    assert send.parameters["properties"]["files"]["items"]["type"] == "string"
    assert send.parameters["properties"]["logo"]["description"] == "At the top"


@pytest.mark.parametrize(
    ("argument", "error"),
    [("all.zip", "give the reference"), ("file:00000000", "is File.*all.zip"), (file_reference(ZIP), "is no image")],
)
async def test_a_wrong_argument_is_explained(argument, error):
    def show(picture: Image): ...

    response = await Agent(ScriptedClient(ToolCall("", "show", {"picture": argument}), "ok"), tools=[show]).run(ZIP)
    assert re.search(error, response.messages[1].tool_results[0].text)


async def test_a_reference_fails_in_another_session(upload, got):
    call = ToolCall("", "upload", {"file": file_reference(ZIP)})
    agent = Agent(ScriptedClient("ok", call, "ok"), tools=[upload])
    await agent.run(ZIP, session="ada")
    response = await agent.run("Upload it.", session="bob")
    assert not got
    assert "It has no files" in response.messages[1].tool_results[0].text


async def test_without_such_a_tool_nothing_is_added():
    client = ScriptedClient(ToolCall("", "download", {}), "ok")
    await Agent(client, tools=[tool(lambda: [ZIP, TABLE], name="download")]).run(["Look.", PNG])
    assert not references(client.requests[1])


async def test_code_passes_the_file_itself(upload, got):
    await upload.invoke({"file": ZIP})
    assert got == [ZIP]
    with pytest.raises(ToolError, match="not the reference of a file"):
        await upload.invoke({"file": file_reference(ZIP)})


@pytest.mark.parametrize("file", [ZIP, TABLE], ids=repr)
async def test_a_download_is_uploaded_whole_after_compaction_and_a_restart(tmp_path, upload, got, file):
    def agent(*replies):
        return Agent(
            ScriptedClient(*replies, repeat=True),
            tools=[tool(lambda: file, name="download"), tool(upload, requires_approval=True)],
            limits=Limits(result_chars=500),
            context_providers=[SQLiteHistoryProvider(tmp_path / "db"), Compaction(1000, client=summaries)],
        )

    summaries, seen = ScriptedClient("A summary.", repeat=True), []
    await agent(ToolCall("", "download", {}), lambda ctx: seen.extend(references(ctx)) or "ok").run("Go", session="s")
    for _ in range(4):
        await agent("word " * 200).run("More", session="s")
    assert seen[0] in read_by_model(summaries.requests[0])
    response = await agent(ToolCall("", "upload", {"file": seen[0]})).run("Upload it.", session="s")
    await agent("ok").resume("s", {response.pending[0].id: True})
    assert got == [file]


async def test_calls_made_by_a_tool_pass_files_on(upload, got):
    async def copy(context: ToolContext):
        result = await context.invoker.call(tool(lambda: TABLE, name="download"), {}, context, key="1")
        await context.invoker.call(upload, {"file": file_reference(result.parts[0])}, context, key="2")

    await Agent(ScriptedClient(ToolCall("", "copy", {}), "ok"), tools=[copy]).run("Copy.")
    assert got == [TABLE]


@pytest.mark.parametrize(
    "wrap", [lambda agent: agent, Agent.with_middleware, lambda agent: Team([agent], name=agent.name)]
)
async def test_a_file_goes_to_an_agent_used_as_a_tool(upload, got, wrap):
    clerk = Agent(ScriptedClient(uploads_last, "ok"), tools=[upload], name="clerk")
    boss = ScriptedClient(lambda ctx: ToolCall("", "clerk", {"input": f"Upload {references(ctx)[0]}"}), "ok")
    await Agent(boss, tools=[wrap(clerk).as_tool()]).run(ZIP)
    assert got == [ZIP]


async def test_a_file_comes_from_an_agent_used_as_a_tool(upload, got):
    client = ScriptedClient(ToolCall("", "download", {}), lambda ctx: references(ctx)[0])
    clerk = Agent(client, tools=[tool(lambda: ZIP, name="download")], name="clerk")
    boss = ScriptedClient(ToolCall("", "clerk", {"input": "Fetch it."}), uploads_last, "ok")
    await Agent(boss, tools=[clerk.as_tool(), upload]).run("Go")
    assert got == [ZIP]


async def test_references_are_shown_before_the_tool_is_found(upload, got):
    client = ScriptedClient(
        lambda ctx: ToolCall("", "find_tools", {"query": references(ctx) and "upload"}), uploads_last, "ok"
    )
    await Agent(client, context_providers=[ToolSearch([upload])]).run(["Here.", ZIP])
    assert got == [ZIP]
