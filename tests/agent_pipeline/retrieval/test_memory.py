import asyncio
import json

import pytest

from agent_pipeline import Agent, AgentError, Compaction, MemoryProvider, ModelError, SQLiteIndex, ToolCall, tool
from agent_pipeline.testing import ScriptedClient
from tests.support.programs import run_sample
from tests.support.retrieval import PLACES, WordEmbedder


def remembering(memory, *replies, **settings):
    return Agent(ScriptedClient(*replies or ["Noted."], repeat=True), context_providers=[memory], **settings)


def recalled(agent):
    return "".join(message.text for message in agent.client.requests[-1].messages if "<memory" in message.text)


async def texts(memory, user, kind=None):
    return [each.text for each in await memory.memories(user) if kind in (None, each.metadata["kind"])]


def changes(add=(), remove=()):
    return json.dumps({"add": add, "remove": remove})


@pytest.mark.parametrize("embedder", [None, WordEmbedder()], ids=["words", "vectors"])
async def test_a_user_gets_their_own_memories_and_no_others(open_index, embedder):
    agent = remembering(MemoryProvider(open_index(embedder)))
    await agent.run("My cat is called Miso.", user="ann", session="1")
    agent = remembering(MemoryProvider(open_index(embedder)))
    for user in ("Ann", "an", "ann ", "%", "ann\0", None):
        await agent.run("What is my cat called?", user=user)
        assert recalled(agent) == ""
    await agent.run("What is my cat called?", user="ann", session="2")
    assert ("Miso" in recalled(agent), len(agent.client.requests)) == (True, 7)


async def test_a_run_without_a_user_stores_nothing(index):
    await remembering(MemoryProvider(index)).run("My cat is called Miso.", session="s")
    assert await index.documents() == []


@pytest.mark.parametrize("place", PLACES)
async def test_an_exchange_with_tools_and_an_approval_is_stored_once(index, place):
    @tool(requires_approval=True)
    def book():
        return "private result"

    memory = MemoryProvider(index)
    client = ScriptedClient(["One moment.", ToolCall("1", "book", {})], "Booked.", "A table.")
    agent = Agent(client, tools=[book], **PLACES[place](memory))
    await agent.run("Book a table.", user="ann", session="s")
    await agent.resume("s", {"1": True}, user="ann")
    assert (await texts(memory, "ann"), recalled(agent)) == (["Book a table.", "Booked."], "")
    await agent.run("What did I book?", user="ann")
    assert "Book a table." in recalled(agent)


async def test_a_summary_request_is_not_remembered(index):
    memory = MemoryProvider(index)
    agent = remembering(Compaction(300), chat_middleware=[memory.as_chat_middleware()])
    said = [f"w{n} " * 40 + "end" for n in range(8)]
    for text in said:
        await agent.run(text, user="ann", session="s")
    assert len(agent.client.requests) > len(said)
    assert await texts(memory, "ann", "user") == said


async def test_what_history_shows_is_not_recalled_and_takes_no_place(index):
    agent = remembering(MemoryProvider(index, limit=1))
    await agent.run("Long ago I had a cat with stripes.", user="ann")
    await agent.run("My cat, my cat!", user="ann", session="s")
    await agent.run("My cat?", user="ann", session="s")
    assert ("stripes" in recalled(agent), "my cat!" in recalled(agent)) == (True, False)


async def test_memories_are_forgotten_by_their_own_user_only(index):
    agent = remembering(memory := MemoryProvider(index))
    await asyncio.gather(*[agent.run("My cat is called Miso.", user=user) for user in ("ann", "bob")])
    first, _ = await memory.memories("ann")
    assert [await memory.forget(user, first.id) for user in ("bob", "ann", "ann")] == [False, True, False]
    assert await texts(memory, "ann") == ["Noted."]
    await memory.forget_all("ann")
    assert (await texts(memory, "ann"), len(await texts(memory, "bob"))) == ([], 2)
    with pytest.raises(TypeError, match="not None"):
        await memory.forget_all(None)


async def test_facts_are_distilled_replaced_and_recalled_without_a_shared_word(index):
    def move(ctx):
        known = json.loads(ctx.messages[0].text)["known_facts"]
        return changes(["Lives in Rome."], [int(n) for n in known if "Paris" in known[n]] + [99, -1])

    distiller = ScriptedClient(changes(["Lives in Paris.", "Is vegan."]), changes(["Has a dog."]), move, changes())
    agent = remembering(memory := MemoryProvider(index, client=distiller))
    await agent.run("I am a vegan from Paris.", user="ann")
    await agent.run("I have a dog.", user="bob")
    await agent.run("I have moved to Rome.", user="ann")
    await agent.run("Dinner ideas?", user="ann")
    assert await texts(memory, "ann", "fact") == ["Is vegan.", "Lives in Rome."]
    assert ("Is vegan." in recalled(agent), "dog" in recalled(agent)) == (True, False)
    assert "Paris" not in distiller.requests[1].messages[0].text


async def test_a_fact_that_is_being_distilled_is_forgotten_too(index):
    def distil(ctx):
        forgetting.append(asyncio.create_task(memory.forget_all("ann")))
        return changes(["Is vegan."])

    forgetting, memory = [], MemoryProvider(index, client=ScriptedClient(distil))
    await remembering(memory).run("I am vegan.", user="ann")
    await forgetting[0]
    assert await memory.memories("ann") == []


async def test_an_old_fact_that_matches_goes_before_newer_ones(index):
    distiller = ScriptedClient(changes(["Plays the oboe.", *[f"Owns item {n}." for n in range(9)]]), changes())
    agent = remembering(MemoryProvider(index, client=distiller, limit=2))
    await agent.run("Hello", user="ann")
    await agent.run("oboe", user="ann")
    assert "Plays the oboe." in recalled(agent)


@pytest.mark.parametrize("reply", ["not JSON", ModelError("down")])
async def test_a_failed_distillation_loses_neither_answer_nor_turns(index, reply, caplog):
    memory = MemoryProvider(index, client=ScriptedClient(reply, repeat=True))
    assert (await remembering(memory).run("Hello", user="ann")).text == "Noted."
    assert (await texts(memory, "ann"), "could not be remembered" in caplog.text) == (["Hello", "Noted."], True)


async def test_a_broken_index_does_not_lose_the_answer(tmp_path, ask, caplog):
    (tmp_path / "memory.db").write_text("not a database " * 100)
    agent = remembering(MemoryProvider(SQLiteIndex(tmp_path / "memory.db")))
    assert (await ask(agent, "Hello", user="ann")).text == "Noted."
    assert ("could not be recalled" in caplog.text, "could not be remembered" in caplog.text) == (True, True)


async def test_the_wrong_embedder_is_an_error(open_index):
    await remembering(MemoryProvider(open_index())).run("Hello", user="ann")
    with pytest.raises(AgentError, match="same embedder"):
        await remembering(MemoryProvider(open_index(WordEmbedder()))).run("Hello", user="ann")


async def test_a_failed_run_is_not_remembered(index):
    with pytest.raises(ModelError):
        await remembering(MemoryProvider(index), ModelError("down")).run("Hello", user="ann")
    assert await index.documents() == []


def test_the_sample(model, tmp_path):
    model.script("Noted.", "Miso.")
    run_sample("memory.py", "My cat is called Miso", model=model, cwd=tmp_path)
    assert run_sample("memory.py", "Who is my cat?", model=model, cwd=tmp_path) == "Miso.\n"
    assert "called Miso" in json.dumps(model.requests[1])
