import pytest

from agent_pipeline import (
    Agent,
    Compaction,
    Document,
    MemoryProvider,
    RagProvider,
    SQLiteHistoryProvider,
    ToolCall,
    ToolSearch,
    tool,
)
from agent_pipeline.testing import ScriptedClient


@tool(requires_approval=True)
def refund():
    """Pay money back."""
    return "Refunded"


@pytest.mark.parametrize("order", ["history memory rag tools compaction", "compaction tools rag memory history"])
async def test_all_providers_serve_a_long_session_that_is_resumed_after_a_restart(index, tmp_path, order):
    def start(reply):
        providers = {
            "history": SQLiteHistoryProvider(tmp_path / "chat.db"),
            "memory": MemoryProvider(index),
            "rag": RagProvider(index),
            "tools": ToolSearch([refund]),
            "compaction": Compaction(800, client=ScriptedClient("Small talk.", repeat=True)),
        }
        return Agent(ScriptedClient(reply), context_providers=[providers[name] for name in order.split()])

    await index.add([Document("policy", "Money comes back within 30 days.")])
    await start("Noted.").run("My account is 1234.", user="bob")
    for text in ["My account is 4711.", *[f"chatter{n} " * 40 for n in range(8)]]:
        await start("Noted.").run(text, user="ann", session="s")
    await start(ToolCall("1", "refund", {})).run("Money back to my account", user="ann", session="s")
    response = await (agent := start("Done.")).resume("s", {"1": True}, user="ann")

    assert response.messages[0].tool_results[0].text == "Refunded"
    assert [hit.document_id for hit in response.sources] == ["policy"]
    sent = "".join(message.text for message in agent.client.requests[0].messages)
    assert [text in sent for text in ("Small talk.", "4711.\n</memory>", "30 days", "1234")] == [
        True,
        True,
        True,
        False,
    ]
    assert not any("<" in message.text for message in await agent.history.get_messages("s"))
