"""The connections under every client."""

import gc
import socket

import httpx2
import pytest

from agent_pipeline import Agent, AuthenticationError, IncompleteResponseError, ModelError
from tests.support.model_server import HANG_UP, STALL, delta, events, failure


async def test_connections_are_kept_alive_by_tcp(model):
    agent = Agent(model.script("ok").client())
    await agent.run("hi")
    ours = [item for item in gc.get_objects() if type(item) is socket.socket and peer(item) == model.server_address]
    assert [bool(item.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)) for item in ours] == [True]


def peer(connection):
    try:
        return connection.getpeername()
    except OSError:
        return None


async def test_a_client_of_httpx2_sends_the_requests_and_stays_open(model, ask):
    async with httpx2.AsyncClient(headers={"x-team": "a"}, trust_env=False) as http:
        async with Agent(model.script(HANG_UP, "Hello").client(http_client=http)) as agent:
            assert (await ask(agent, "hi")).text == "Hello"
        assert not http.is_closed
    assert (model.headers[-1]["x-team"], model.headers[-1]["authorization"]) == ("a", "Bearer sk-test-key")


async def test_the_failures_of_httpx2_become_ours(model):
    def sign(request):
        request.headers["x-api-key"] = "the-secret-token"
        return request

    model.script(events(delta(content="Hel"), HANG_UP), failure(401, "Bad the-secret-token"))
    async with httpx2.AsyncClient(auth=sign, trust_env=False) as http:
        agent = Agent(model.client(http_client=http))
        with pytest.raises(IncompleteResponseError):
            await agent.run("hi")
        with pytest.raises(AuthenticationError, match=r"Bad \[secret\]"):
            await agent.run("hi")


async def test_a_time_out_of_httpx2_holds(model):
    client = model.script(events(STALL)).client(timeout=httpx2.Timeout(5, read=0.05), max_retries=0)
    with pytest.raises(ModelError, match="timed out"):
        await Agent(client).run("hi")
