import os

import pytest
from hypothesis import settings

from tests.support.model_server import ModelServer
from tests.support.peers.mcp_typescript import notes_server  # noqa: F401
from tests.support.services import dsn, pgbouncer, postgres, temporal, vector_dsn  # noqa: F401

# botocore and google-auth must not ask a metadata service for credentials. google-auth reads this as it is imported.
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(params=["whole", "streamed"])
def ask(request):
    """`agent.run`, once as it is and once through a stream that must tell the same story."""

    async def streamed(agent, input, **kwargs):
        async with agent.stream(input, **kwargs) as stream:
            text = "".join([update.text async for update in stream])
        assert text == "".join(message.text for message in stream.response.messages if message.role == "assistant")
        return stream.response

    return streamed if request.param == "streamed" else lambda agent, input, **kwargs: agent.run(input, **kwargs)
