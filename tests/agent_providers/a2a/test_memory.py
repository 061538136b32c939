"""What callers send cannot fill the server's memory."""

import pytest
from a2a.helpers import get_message_text, new_raw_part
from a2a.types import TaskState

from agent_pipeline import Agent, ModelError, SQLiteHistoryProvider, ToolCall
from agent_pipeline.testing import ScriptedClient
from agent_providers.a2a import A2AServer
from tests.agent_providers.a2a.test_server import answer, official, send


@pytest.fixture(autouse=True)
def small_bound(monkeypatch):
    monkeypatch.setattr("agent_providers.remote.history_bound._MOST_BYTES", 250_000)


def counting(**settings):
    return Agent(ScriptedClient(lambda ctx: str(len(ctx.messages)), repeat=True), **settings)


@pytest.mark.parametrize(
    "part", ["a" * 100_000, new_raw_part(b"%PDF" * 25_000, "application/pdf")], ids=["text", "file"]
)
async def test_the_oldest_contexts_are_dropped_with_a_warning(part, caplog):
    agent = counting()
    async with A2AServer(agent).listen() as url, official(url) as client:
        tasks = [await send(client, part) for _ in range(5)]
        assert len(await agent.history.list_sessions()) == 2
        assert answer(await send(client, "Again", context_id=tasks[-2].context_id)) == "3"
    assert "history is full" in caplog.text


async def test_runs_that_fail_count_too():
    def fail_after_a_step(ctx):
        return ToolCall("1", "look", {}) if ctx.messages[-1].role == "user" else ModelError("Down.")

    def look():
        return "Seen."

    agent = Agent(ScriptedClient(fail_after_a_step, repeat=True), tools=[look])
    async with A2AServer(agent).listen() as url, official(url) as client:
        for _ in range(5):
            assert (await send(client, "a" * 100_000)).status.state == TaskState.TASK_STATE_FAILED
    assert len(await agent.history.list_sessions()) == 2


async def test_one_context_cannot_grow_for_ever():
    async with A2AServer(counting()).listen() as url, official(url) as client:
        first = await send(client, "a" * 300_000)
        second = await send(client, "More", context_id=first.context_id)
    assert "Start a new one" in get_message_text(second.status.message)


async def test_a_store_on_disk_keeps_everything(tmp_path):
    async with SQLiteHistoryProvider(tmp_path / "app.db") as history:
        async with A2AServer(counting(context_providers=[history])).listen() as url, official(url) as client:
            for _ in range(4):
                await send(client, "a" * 100_000)
        assert len(await history.list_sessions()) == 4
