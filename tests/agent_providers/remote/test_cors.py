"""Pages of other sites, which a browser lets call only what answers with CORS headers."""

import httpx
import pytest

from agent_pipeline import Agent
from agent_pipeline.testing import ScriptedClient
from agent_providers.a2a import A2AServer
from agent_providers.mcp import MCPToolServer

SERVERS = {
    "a2a": lambda **settings: A2AServer(Agent(ScriptedClient([])), **settings),
    "mcp": lambda **settings: MCPToolServer([], **settings),
}
PREFLIGHT = {"access-control-request-method": "POST", "access-control-request-headers": "authorization,content-type"}


@pytest.mark.parametrize("make", SERVERS.values(), ids=SERVERS)
async def test_listed_origins_get_cors_headers_and_need_no_token_for_a_preflight(make):
    server = make(
        allowed_origins=["HTTPS://App.example:443/"], allowed_hosts=["proxy.example"], authenticate=lambda token: None
    )
    async with server.listen() as url, httpx.AsyncClient() as http:
        for origin, cookies in [("https://app.example", "true"), ("http://proxy.example", None)]:
            preflight = await http.options(url, headers={"origin": origin, **PREFLIGHT})
            assert preflight.status_code == 200
            assert preflight.headers["access-control-allow-origin"] == origin
            assert preflight.headers["access-control-allow-headers"] == "authorization,content-type"
            assert preflight.headers.get("access-control-allow-credentials") == cookies
            refused = await http.post(url, json={}, headers={"origin": origin})
            assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (401, origin)
        for origin in ["http://app.example", "https://app.example:8443", "https://other.example", "null"]:
            preflight = await http.options(url, headers={"origin": origin, **PREFLIGHT})
            assert preflight.status_code == 403
            assert "access-control-allow-origin" not in preflight.headers


@pytest.mark.parametrize("origins", ["https://app.example", ["*"], ["app.example"], ["https://app.example/chat"]])
def test_what_is_no_list_of_origins_is_refused(origins):
    with pytest.raises((TypeError, ValueError), match="allowed_origins= takes"):
        MCPToolServer([], allowed_origins=origins)
