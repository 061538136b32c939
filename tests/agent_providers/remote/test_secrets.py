import pytest
from starlette.responses import JSONResponse

from agent_pipeline import AgentError
from agent_providers.a2a import A2AAgent
from agent_providers.copilot_studio import CopilotStudioAgent
from agent_providers.mcp import MCPTools
from tests.support.peers.hosting import hosted

CALLS = {
    "a2a": lambda url, token: A2AAgent(url, token=token).run("Hi"),
    "card": lambda url, token: A2AAgent(url, headers={"x-key": token()}).get_card(),
    "studio": lambda url, token: CopilotStudioAgent(direct_connect_url=url, token=token).run("Hi"),
    "mcp": lambda url, token: MCPTools.http(url, token=token).__aenter__(),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
async def test_a_key_that_the_service_quotes_stays_out_of_the_error(call):
    refusal = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32000, "message": "Bad: the-token, the-query"}}
    async with hosted(JSONResponse(refusal, 400)) as url:
        with pytest.raises(AgentError, match=r"Bad: \[secret\], \[secret\]"):
            await call(f"{url}/x?key=the-query", lambda: "the-token")
