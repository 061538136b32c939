"""The real SDK against a stand-in for the service."""

import asyncio
import json

import pytest
from starlette.responses import PlainTextResponse

from agent_pipeline import (
    AuthenticationError,
    File,
    Image,
    IncompleteResponseError,
    ModelError,
    RateLimitError,
    SessionError,
)
from agent_providers.copilot_studio import CopilotStudioAgent
from tests.support.peers.hosting import until
from tests.support.peers.studio_server import message, studio_peer, typing


@pytest.fixture
async def studio():
    async with studio_peer() as studio:
        yield studio


@pytest.fixture
def agent(studio):
    return CopilotStudioAgent(direct_connect_url=studio.url, token=lambda: f"secret{len(studio.activities)}")


def conversations(studio):
    return [activity["conversation"]["id"] for activity in studio.activities]


async def test_a_session_is_a_conversation(studio, agent, ask):
    for session in ("a", "b", "a", None):
        assert (await ask(agent, "Hi", session=session)).text == "You said: Hi"
    assert conversations(studio) == ["c1", "c2", "c1", "c3"]
    assert studio.tokens[-1] == "Bearer secret3"


async def test_concurrent_runs_keep_to_their_conversations(studio, agent):
    for _ in range(2):
        await asyncio.gather(*[agent.run(str(n), session=str(n)) for n in range(5)])
    assert len({(activity["text"], activity["conversation"]["id"]) for activity in studio.activities}) == 5
    assert studio.conversations == 5


@pytest.mark.parametrize(
    "pieces",
    [
        [typing("ha", chunkType="delta"), typing("ha", chunkType="delta")],
        [typing("ha"), typing("haha")],
        [
            {"type": "typing", "text": t, "entities": [{"type": "streaminfo", "streamSequence": 1}]}
            for t in ("ha", "haha")
        ],
    ],
    ids=["deltas", "totals", "entities"],
)
async def test_text_streams_in_pieces(studio, agent, pieces):
    progress = typing("Searching", streamType="informative")
    studio.replies.append([message("Well."), {"type": "typing"}, progress, *pieces, message("haha!"), message("More?")])
    async with agent.stream("Laugh") as stream:
        assert [update.text async for update in stream if update.text] == ["Well.", "\n\nha", "ha", "!", "\n\nMore?"]
    assert stream.response.text == "Well.\n\nhaha!\n\nMore?"


async def test_a_final_message_that_differs_from_its_pieces_is_the_answer(studio, agent, ask):
    studio.replies.append([typing("It is [doc1]"), message("It is [1].")])
    assert (await ask(agent, "?")).text == "It is [1]."


async def test_files_cards_and_suggestions(studio, agent):
    card = {"type": "AdaptiveCard", "body": ["x" * 1_000_000]}
    attachments = [
        {"contentType": "application/vnd.microsoft.card.adaptive", "content": card},
        {"contentType": "image/png", "contentUrl": "data:image/png;base64,cG5n"},
    ]
    actions = [{"type": "imBack", "title": "Yes", "value": "yes"}]
    studio.replies.append([message("Pick", attachments=attachments, suggestedActions={"actions": actions})])
    [answer] = (await agent.run(["See", File(b"a,b", "text/csv", name="a.csv")])).messages
    assert (json.loads(answer.parts[0].data), answer.parts[1]) == (card, Image(b"png", "image/png"))
    assert answer.metadata["copilot_studio"]["suggested_actions"] == actions
    sent = {"contentType": "text/csv", "contentUrl": "data:text/csv;base64,YSxi", "name": "a.csv"}
    assert studio.activities[0]["attachments"] == [sent]


async def test_leaving_a_stream_hangs_up(studio, agent):
    ended = []

    async def stall():
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    studio.replies.append([typing("So far"), stall])
    async with agent.stream("Go", session="s") as stream:
        await anext(stream)
    await until(lambda: ended)
    await agent.run("Again", session="s")
    assert conversations(studio) == ["c1", "c1"]


async def crash():
    raise RuntimeError("The line is cut.")


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (PlainTextResponse("No", 401), AuthenticationError),
        (PlainTextResponse("No", 429), RateLimitError),
        (PlainTextResponse("No", 500), ModelError),
        ([typing("Half"), crash], IncompleteResponseError),
        ([typing("Half")], IncompleteResponseError),
        ([{"text": "An activity without a type"}], ModelError),
    ],
)
async def test_failures_become_our_errors(studio, agent, ask, reply, error):
    studio.replies.append(reply)
    with pytest.raises(error) as caught:
        await ask(agent, "Go")
    assert type(caught.value) is error
    assert "secret" not in str(caught.value)


async def test_a_conversation_that_has_ended_or_expired_is_followed_by_another(studio, agent):
    studio.replies.extend(
        [[message("Bye"), {"type": "endOfConversation"}], [message("Hi")], PlainTextResponse("", 404)]
    )
    await agent.run("One", session="s")
    await agent.run("Two", session="s")
    with pytest.raises(SessionError, match="expired"):
        await agent.run("Three", session="s")
    await agent.run("Four", session="s")
    assert conversations(studio) == ["c1", "c2", "c2", "c3"]


def test_the_scope_is_that_of_the_cloud():
    assert CopilotStudioAgent("environment", "agent", token="t").scope == "https://api.powerplatform.com/.default"
