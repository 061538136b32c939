"""An agent found by environment and name. The SDK's discovery is sent to loopback, whose addresses it would refuse."""

import pytest
from microsoft_agents.copilotstudio.client import _conversation_endpoint_discovery as discovery
from microsoft_agents.copilotstudio.client import copilot_client
from starlette.responses import JSONResponse, Response

from agent_pipeline import ModelError, NoAnswerError, SessionError
from agent_providers.copilot_studio import CopilotStudioAgent
from tests.support.peers.hosting import hosted
from tests.support.peers.studio_server import studio_peer


@pytest.fixture
async def studio(monkeypatch):
    async def discover(scope, receive, send):
        start, turn = f"{studio.url}/conversations", f"{studio.url}/conversations/{{conversationId}}"
        found = JSONResponse({"createConversation": start, "executeTurn": turn, "continueTurn": turn})
        await (studio.discoveries.pop() if studio.discoveries else found)(scope, receive, send)

    async with studio_peer() as studio, hosted(discover) as url:
        studio.discoveries = []
        monkeypatch.setattr(copilot_client, "get_discovery_url", lambda settings: url)
        monkeypatch.setattr(discovery, "_validate_url", lambda value, *_: value)
        # Without this method the SDK cannot make an address outside loopback.
        monkeypatch.delattr(copilot_client.PowerPlatformEnvironment, "get_copilot_studio_connection_url")
        yield studio


@pytest.fixture
def agent(studio):
    return CopilotStudioAgent("environment", "bot", token="secret")


async def test_only_a_404_for_the_conversation_ends_it(studio, agent):
    await agent.run("One", session="s")
    studio.discoveries.append(Response(status_code=404))
    with pytest.raises(ModelError, match="404"):
        await agent.run("Two", session="s")
    await agent.run("Three", session="s")
    assert studio.conversations == 1
    studio.replies.append(Response(status_code=404))
    with pytest.raises(SessionError, match="expired"):
        await agent.run("Four", session="s")


async def test_a_huge_answer_to_discovery_is_refused(studio, agent):
    studio.discoveries.append(JSONResponse({"padding": "x" * 2**21}))
    with pytest.raises(ModelError, match="limit of 1 MB"):
        await agent.run("Hi")


async def test_a_message_that_never_left_may_be_tried_again():
    async with studio_peer() as gone:
        pass
    with pytest.raises(NoAnswerError):
        await CopilotStudioAgent(direct_connect_url=gone.url, token="secret").run("Hi")
