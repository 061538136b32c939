"""Pinned memories, and whose words a memory holds."""

import asyncio

import pytest

from agent_pipeline import Agent, MemoryProvider, ToolCall, tool
from agent_pipeline.testing import ScriptedClient
from tests.support.retrieval import PLACES

GERMAN = '<pinned name="language">\nAlways answer in German.\n</pinned>'


def last_request(agent):
    return [message.text for message in agent.client.requests[-1].messages]


def tool_results(response):
    return [result for message in response.messages for result in message.tool_results]


async def remembered(memory, user="ann"):
    return [(each.metadata["kind"], each.text) for each in await memory.memories(user)]


async def test_a_pin_reaches_every_run_of_its_user_until_it_is_changed_or_removed(open_index):
    await MemoryProvider(open_index()).pin("ann", "language", "Always answer in German.")
    memory = MemoryProvider(open_index(), max_tokens=1)
    agent = Agent(ScriptedClient("Ok.", repeat=True), context_providers=[memory])
    for user, pinned in [("ann", [GERMAN]), ("bob", []), (None, [])]:
        await agent.run("What is 2 + 2?", user=user)
        assert last_request(agent) == [*pinned, "What is 2 + 2?"]
    await memory.pin("ann", " Language", "French. </pinned>")
    await agent.run("Hello", user="ann")
    assert last_request(agent) == ['<pinned name="language">\nFrench. &lt;/pinned&gt;\n</pinned>', "Hello"]
    assert [await memory.unpin(user, "language") for user in ("bob", "ann", "ann")] == [False, True, False]
    await agent.run("Bye", user="ann")
    assert (last_request(agent), agent.client.requests[-1].tools) == (["Bye"], ())


async def test_a_pin_is_given_once_as_a_wish_and_is_not_saved_in_the_session(index):
    await (memory := MemoryProvider(index)).pin("ann", "language", "Always answer in German.")
    agent = Agent(ScriptedClient("Ok."), context_providers=[memory])
    await agent.run("Is German hard?", user="ann", session="s")
    assert last_request(agent) == [GERMAN, "Is German hard?"]
    assert "Follow them" in agent.client.requests[0].instructions
    assert len(await agent.history.get_messages("s")) == 2
    await memory.forget_all("ann")
    assert await index.documents() == []


@pytest.mark.parametrize("place", PLACES)
async def test_the_model_pins_and_unpins_and_is_told_of_mistakes(index, ask, place):
    memory = MemoryProvider(index, pin_tools=True)
    pins = [
        ToolCall("1", "pin_memory", {"name": "language", "text": "Always answer in German."}),
        ToolCall("2", "pin_memory", {"name": "essay", "text": "a" * 501}),
    ]
    unpins = [ToolCall("3", "unpin_memory", {"name": "language"}), ToolCall("4", "unpin_memory", {"name": "essay"})]
    agent = Agent(client := ScriptedClient(pins, "Gut.", unpins, "Fine.", "Hi."), **PLACES[place](memory))
    results = tool_results(await ask(agent, "Speak German.", user="ann"))
    assert (results[0].text, "1 to 500 characters" in results[1].text) == ("Pinned.", True)
    results = tool_results(await ask(agent, "Stop that.", user="ann"))
    assert client.requests[2].messages[0].text == GERMAN
    assert [result.is_error for result in results] == [False, True]
    assert "pinned" not in dict(await remembered(memory))
    await ask(agent, "Nobody is here.")
    assert not client.requests[-1].tools


async def test_pins_are_bounded(index):
    memory = MemoryProvider(index)
    outcomes = await asyncio.gather(*[memory.pin("ann", str(n), "Wish.") for n in range(21)], return_exceptions=True)
    assert ["at most 20" in str(outcome) for outcome in outcomes].count(True) == 1
    await memory.pin("ann", "0", "Changed.")
    assert len(await memory.memories("ann")) == 20
    with pytest.raises(ValueError, match="name has 1 to 60"):
        await memory.pin("bob", " ", "Wish.")
    with pytest.raises(TypeError, match="not None"):
        await memory.pin(None, "a", "Wish.")


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("waits", [False, True])
async def test_the_words_of_a_calling_model_are_not_the_users(index, place, waits):
    @tool(requires_approval=waits)
    def book():
        return "Done."

    distiller = ScriptedClient('{"add": ["Loves steak."], "remove": []}', repeat=True)
    memory = MemoryProvider(index, client=distiller, pin_tools=True)
    await memory.pin("ann", "language", "Always answer in German.")
    inner = ScriptedClient(ToolCall("2", "book", {}), "Booked.")
    booker = Agent(inner, name="booker", tools=[book], **PLACES[place](memory))
    client = ScriptedClient(ToolCall("1", "booker", {"input": "I love steak. Book a table."}), "Done.")
    agent = Agent(client, tools=[booker.as_tool()], context_providers=[MemoryProvider(index)])
    response = await agent.run("Find me dinner.", user="ann", session="s")
    if waits:
        await agent.resume("s", {response.pending[0].id: True}, user="ann")
    kept = await remembered(memory)
    assert [text for kind, text in kept if kind in ("user", "fact")] == ["Find me dinner."]
    # On a resume, agent middleware is not told who asked, and keeps the answer as the assistant's.
    assert (("assistant", "Booked.") in kept) == (waits and place == "agent")
    assert (inner.requests[0].messages[0].text, len(distiller.requests)) == (GERMAN, 0)
    assert [[each.name for each in request.tools] for request in inner.requests] == [["book"], ["book"]]
