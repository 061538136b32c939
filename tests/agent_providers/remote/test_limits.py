"""Peers that send too much, or repeat a key where a long error is cut."""

import gzip

import pytest
from starlette.responses import PlainTextResponse, Response

from agent_pipeline import AgentError
from agent_providers.a2a import A2AAgent
from agent_providers.copilot_studio import CopilotStudioAgent
from agent_providers.mcp import MCPTools
from tests.support.peers.hosting import hosted

KEY = "ZQXSECRET1234567890"
CALLS = {
    "a2a": lambda url: A2AAgent(url, token=KEY).run("Hi"),
    "studio": lambda url: CopilotStudioAgent(direct_connect_url=url, token=KEY).run("Hi"),
    "mcp": lambda url: MCPTools.http(url, token=KEY).__aenter__(),
}
BOMB = gzip.compress(b" " * 2**24) * 200


@pytest.mark.parametrize(
    ("peer", "status", "words"),
    [("a2a", 200, "limit of 64 MB"), ("mcp", 200, "limit of 64 MB"), ("mcp", 500, "500"), ("studio", 500, "500")],
)
async def test_a_bomb_is_refused(peer, status, words):
    async with hosted(Response(BOMB, status, {"content-encoding": "gzip"}, "application/json")) as url:
        with pytest.raises(AgentError, match=words):
            await CALLS[peer](url)


@pytest.mark.parametrize("peer", ["a2a", "studio"])
async def test_a_key_is_masked_before_the_error_is_cut(peer):
    async with hosted(PlainTextResponse("x" * 985 + KEY, 400)) as url:
        with pytest.raises(AgentError, match=r"x\[secret\]"):
            await CALLS[peer](url)


async def test_a_greeting_that_does_not_end_is_refused():
    event = b'event: activity\ndata: {"type": "typing", "text": "%s"}\n\n' % (b"x" * 2**20)
    greeting = Response(gzip.compress(event) * 200, 200, {"content-encoding": "gzip"}, "text/event-stream")
    async with hosted(greeting) as url:
        with pytest.raises(AgentError, match="limit of 64 MB"):
            await CALLS["studio"](url)
