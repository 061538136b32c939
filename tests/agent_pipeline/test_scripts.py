"""The library from code that is not async, and from a notebook."""

import os
import sys

import pytest

from agent_pipeline import Agent, AgentError, ModelError, ToolCall, sync, tool
from agent_pipeline.testing import ScriptedClient
from tests.support.model_server import call


def test_a_script_runs_streams_and_resumes(model):
    model.script(call("pay"), "Paid in full.", call("pay"), "Refused.")
    agent = Agent(model.client(), tools=[tool(lambda: "paid", name="pay", requires_approval=True)])
    agent.run_sync("Pay", session="s")
    [waiting] = sync(agent.pending("s"))
    with agent.stream_resume("s", {waiting.id: True}) as stream:
        assert "".join(update.text for update in stream) == stream.response.text == "Paid in full."
    [waiting] = agent.run_sync("Again", session="s").pending
    assert agent.resume_sync("s", {waiting.id: False}).text == "Refused."


def test_leaving_a_stream_early_cancels_it_and_frees_the_session():
    agent = Agent(ScriptedClient("word " * 500, "ok", ModelError("down")))
    with agent.stream("go", session="s") as stream:
        next(iter(stream))
    assert (stream.response.status, agent.run_sync("go", session="s").text) == ("cancelled", "ok")
    with pytest.raises(ModelError, match="down"), agent.stream("go") as stream:
        list(stream)
    with pytest.raises(AgentError, match="Enter the stream first"):
        list(agent.stream("go"))


def test_an_async_iterator_is_read_lazily_and_closed():
    log = []

    async def numbers():
        try:
            for number in range(5):
                log.append(number)
                yield number
        finally:
            log.append("closed")

    items = sync(numbers())
    assert [next(items), next(items)] == [0, 1]
    items.close()
    assert log == [0, 1, "closed"]


async def test_within_an_event_loop_the_sync_forms_say_what_to_do():
    agent = Agent(ScriptedClient())
    for attempt in (lambda: sync(agent.pending("s")), lambda: agent.resume_sync("s"), agent.stream("go").__enter__):
        with pytest.raises(AgentError, match="await agent"):
            attempt()


def test_a_response_shows_as_text_in_a_notebook():
    agent = Agent(ScriptedClient(ToolCall("1", "f", {}), "<img src=x>"), tools=[tool(lambda: 1, name="f")])
    assert "&lt;img src=x&gt;</div><small>completed · " in agent.run_sync("go")._repr_html_()


def test_a_jupyter_kernel_shows_the_response_and_shuts_down_quietly(model, tmp_path):
    from jupyter_client.manager import KernelManager

    cell = f"""
from agent_pipeline import Agent, SQLiteHistoryProvider
agent = Agent("openai:test", context_providers=[SQLiteHistoryProvider({str(tmp_path / "chat.db")!r})])
await agent.run("Hi", session="s")
"""
    model.script("Hello.")
    manager, shown = KernelManager(transport="ipc", ip=str(tmp_path / "k")), []
    manager.kernel_spec.argv[0] = sys.executable
    with (tmp_path / "stderr").open("w") as stderr:
        manager.start_kernel(env=os.environ | {"OPENAI_BASE_URL": model.url}, stderr=stderr)
        client = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(60)
            client.execute_interactive(cell, timeout=60, output_hook=lambda message: shown.append(message["content"]))
        finally:
            client.stop_channels()
            manager.shutdown_kernel()
    assert [">Hello.<" in content["data"]["text/html"] for content in shown if "data" in content] == [True]
    assert (tmp_path / "stderr").read_text() == ""
