import pytest

from agent_pipeline import Agent, Document, MemoryProvider, RagProvider
from agent_pipeline.testing import ScriptedClient
from tests.support.retrieval import PLACES

HANDBOOK = {
    "leave": "Staff get 30 days of leave.",
    "parking": "Parking is free.",
    "part-time parking": "Part-timers book parking.",
    "part-time leave": "Part-timers get leave in proportion to the hours in their contract.",
    "intern parking": "Interns get no parking.",
    "intern leave": "Interns earn two days of leave.",
    "canteen": "The canteen opens at noon.",
}


@pytest.fixture
async def handbook(index):
    await index.add([Document(id, text) for id, text in HANDBOOK.items()])
    return index


async def last_sources(agent, *said, **settings):
    responses = [await agent.run(text, session="s", **settings) for text in said]
    return [hit.document_id for hit in responses[-1].sources]


@pytest.mark.parametrize("place", ["provider", "chat"])
@pytest.mark.parametrize(
    ("said", "passage"),
    [
        (["How much leave?", "And part-timers?"], "part-time leave"),
        (["Is parking free?", "And part-timers?"], "part-time parking"),
        (["How much leave?", "And part-timers?", "Interns?"], "intern leave"),
        (["Is parking free?", "How much leave?", "Interns?"], "intern leave"),
        (["When does the canteen open?", "Why?"], "canteen"),
    ],
)
async def test_a_follow_up_finds_its_passage_without_a_model_call(handbook, place, said, passage):
    agent = Agent(client := ScriptedClient("Ok.", repeat=True), **PLACES[place](RagProvider(handbook, limit=1)))
    assert (await last_sources(agent, *said), len(client.requests)) == ([passage], len(said))


async def test_a_new_subject_brings_nothing_of_the_old(handbook):
    agent = Agent(ScriptedClient("Ok.", repeat=True), context_providers=[RagProvider(handbook)])
    assert await last_sources(agent, "How much leave?", "When does the canteen open?") == ["canteen"]


async def test_a_follow_up_among_hundreds_that_match_one_half(handbook):
    texts = ["Part-timers, note {}.", "Leave, note {}.", "Other {}.", "More {}.", "Rest {}."]
    await handbook.add([Document(text.format(n), text.format(n)) for n in range(200) for text in texts])
    await handbook.add([Document("part-time leave", "Part-timers get leave by hours.")])
    agent = Agent(ScriptedClient("Ok.", repeat=True), context_providers=[RagProvider(handbook)])
    assert "part-time leave" in await last_sources(agent, "Leave?", "And part-timers?")


async def test_earlier_questions_stay_within_the_filter_and_memories_are_no_questions(handbook):
    await handbook.add([Document("secret", "Leave for directors.", {"team": "board"})])
    providers = [MemoryProvider(handbook), RagProvider(handbook, where={"team": None})]
    agent = Agent(ScriptedClient("Ok.", repeat=True), context_providers=providers)
    await agent.run("Why is the canteen shut?", user="ann")
    found = await last_sources(agent, "How much leave?", "Why?", user="ann")
    assert "canteen" in agent.client.requests[-1].messages[2].text
    assert set(found) == {"leave", "part-time leave", "intern leave"}
