"""The files in released/ were written by release 0854b0e, and are never to be made again."""

import json
import shutil
from pathlib import Path

import pytest

from agent_pipeline import Agent, Approve, Compaction, Message, ToolCall, ToolContext, tool
from agent_pipeline.testing import ScriptedClient
from tests.support.open_core import calling
from tests.support.stores import open_store

RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def released(address):
    """The store, and what the release exported from it."""
    exports = json.loads((RELEASED / "exports.json").read_text(encoding="utf-8"))
    if not address.startswith("postgresql://"):
        return open_store(shutil.copy(RELEASED / "history.db", address)), exports["sqlite"]
    import psycopg

    with psycopg.connect(address) as connection:
        connection.execute((RELEASED / "history.sql").read_text(encoding="utf-8"))
    return open_store(address), exports["postgres"]


async def test_it_opens_whole(released):
    store, exports = released
    assert {session: await store.export_session(session) for session in await store.list_sessions()} == exports
    client = ScriptedClient("ok")
    await Agent(client, context_providers=[store, Compaction(8000)]).run("hi", session="compacted")
    assert "They counted." in client.requests[0].messages[0].text


async def test_its_pending_approvals_go_on_one_by_one_at_every_depth(released):
    @tool(requires_approval=True)
    def pay(amount: int, context: ToolContext) -> str:
        context.state.update("paid", lambda paid: [*paid, amount], default=[])
        return f"paid {amount}"

    deep = Agent(calling(), name="deep", tools=[pay])
    clerk = Agent(calling(), name="clerk", tools=[pay, deep.as_tool()])
    agent = Agent(calling(), tools=[pay, clerk.as_tool()], context_providers=[released[0]])
    assert [call.id for call in await agent.pending("waiting", user="alice")] == ["1", "2/b", "2/d/x"]
    for decisions in ({"2/b": True}, {"2/d/x": True}, {"1": Approve(by="maria")}):
        response = await agent.resume("waiting", decisions, user="alice")
    assert response.text == "paid 5 paid 7 paid 8 seen paid 9"
    assert await agent.get_state("waiting", user="alice") == {"paid": [8, 9, 5]}


async def test_an_agent_tool_that_was_cut_off_under_the_release_does_not_begin_again(released):
    """The release saved nothing of the inner agent's work, which may have had effects."""
    cut_off = Message("assistant", ToolCall("1", "clerk", {"input": "Pay"}), metadata={"turn_id": "0" * 24})
    await released[0].save_messages("cut off", [Message("user", "Go"), cut_off])
    clerk = Agent(ScriptedClient("Paid again"), name="clerk")
    agent = Agent(calling(), tools=[clerk.as_tool()], context_providers=[released[0]])
    assert "outcome is unknown" in (await agent.resume("cut off")).text
    assert not clerk.client.requests
