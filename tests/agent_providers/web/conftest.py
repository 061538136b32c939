from contextlib import AsyncExitStack

import pytest

from agent_providers.web import ChatServer
from tests.support.front_ends import node_clients
from tests.support.shop_agents import Shop


@pytest.fixture(scope="module")
def open_tab():
    with node_clients() as open_tab:
        yield open_tab


@pytest.fixture(params=["ai-sdk", "ag-ui"])
def protocol(request):
    return request.param


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def serve():
    """Gives the address of a server for an agent."""
    async with AsyncExitStack() as servers:
        yield lambda agent, **settings: servers.enter_async_context(ChatServer(agent, **settings).listen())
