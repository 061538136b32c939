from uuid import uuid4

import pytest
from temporalio.client import Client

from agent_pipeline import Agent, SQLiteHistoryProvider
from agent_pipeline.testing import ScriptedClient
from agent_providers.temporal import DurableAgent


@pytest.fixture
async def client(temporal):
    return await Client.connect(temporal.address)


@pytest.fixture
def history(tmp_path):
    return SQLiteHistoryProvider(tmp_path / "history.db")


@pytest.fixture
def make(client, history):
    """A durable agent with a scripted model. All that a test makes share a queue and a store."""
    queue = uuid4().hex

    def make(*replies, prices=None, **settings):
        agent = Agent(ScriptedClient(*replies, prices=prices), context_providers=[history], **settings)
        return DurableAgent(agent, client, task_queue=queue)

    return make
