"""OAuth against a server on the official TypeScript SDK."""

import re

import httpx
import pytest
from mcp.client.oauth import BrowserAuth, ClientCredentialsAuth, FileOAuthStore, InMemoryOAuthStore, OAuthApp

from agent_pipeline import ToolError
from agent_providers.mcp import MCPTools
from tests.support.peers.mcp_callers import calling
from tests.support.peers.mcp_typescript import browser_of

both_transports = pytest.mark.parametrize("path", ["/mcp", "/sse"])


async def log_in(app, url, user, scopes=()):
    """What a web app does in two requests of its user's browser."""
    started = await app.auth(url, user_id=user).start_authorization(session_id="tab", additional_scopes=scopes)
    async with httpx.AsyncClient() as browser:
        callback = (await browser.get(started.url, headers={"user": user})).headers["location"]
    await app.finish_authorization(callback, user_id=user, session_id="tab")


def web_app():
    return OAuthApp("tests", store=InMemoryOAuthStore(), redirect_uri="http://127.0.0.1/{issuer_hash}/callback")


@both_transports
async def test_one_login_in_the_browser_is_stored_and_refreshed(notes_server, tmp_path, path):
    visits = []
    for text in ("first", "second"):
        store = FileOAuthStore(tmp_path, encryption_key="k" * 32)
        auth = BrowserAuth("tests", store=store, open_url=browser_of("ada", visits))
        async with MCPTools.http(notes_server.url + path, auth=auth) as server:
            httpx.post(f"{notes_server.url}/expire")
            assert (await calling("write_note", server, text=text).run("Write")).text == "Written."
        assert (notes_server.folder / "ada.txt").read_text() == text
    assert len(visits) == 1


async def test_a_tool_that_needs_more_scopes_opens_the_browser_again(notes_server):
    visits = []
    auth = BrowserAuth("tests", open_url=browser_of("ada", visits))
    async with MCPTools.http(f"{notes_server.url}/mcp", auth=auth) as server:
        assert [await server.tool("erase").invoke({}) for _ in range(2)] == ["Erased."] * 2
    assert len(visits) == 2


@both_transports
async def test_a_denied_login_and_a_missing_one_name_their_cause(notes_server, path):
    url = notes_server.url + path
    with pytest.raises(ToolError, match=r"The login failed.*access_denied"):
        await MCPTools.http(url, auth=BrowserAuth("tests", open_url=browser_of(""))).__aenter__()
    with pytest.raises(ToolError, match=r"HTTP 401.*auth="):
        await MCPTools.http(url).__aenter__()
    with pytest.raises(ToolError, match="must log in"):
        await MCPTools.http(url, auth=web_app(), user="ada").__aenter__()


async def test_client_credentials(notes_server):
    def connect(secret):
        url, issuer = f"{notes_server.url}/mcp", notes_server.url
        known = {"issuer": issuer, "client_id": "robot", "scopes": ["notes"], "resource": issuer}
        return MCPTools.http(url, auth=ClientCredentialsAuth(url, **known, client_secret=secret))

    async with connect("robot-secret") as server:
        httpx.post(f"{notes_server.url}/expire")
        assert await server.tool("whoami").invoke({}) == "robot"
        with pytest.raises(ToolError, match="Bad token") as caught:
            await server.tool("quote_token").invoke({})
        assert not re.search(r"[0-9a-f]{8}-", str(caught.value))
    with pytest.raises(ToolError, match="invalid_client") as caught:
        await connect("wrong-secret").__aenter__()
    assert "wrong-secret" not in str(caught.value)


@both_transports
async def test_each_user_calls_with_their_own_tokens(notes_server, path):
    app, url = web_app(), notes_server.url + path
    await log_in(app, url, "admin")
    async with MCPTools.http(url, auth=app, user="admin") as server:
        agent = calling("whoami", server)
        [login] = (await agent.run("Who?", session="a", user="ada")).pending
        assert (login.name, login.arguments) == ("log_in", {"server": url, "scopes": ["notes"]})
        # To say that she has logged in is not enough.
        [login] = (await agent.resume("a", {login.id: True}, user="ada")).pending
        await log_in(app, url, "ada")
        assert (await agent.resume("a", {login.id: True}, user="ada")).text == "ada"

        [login] = (await agent.run("Who?", session="b", user="bob")).pending
        assert "did not log in" in (await agent.resume("b", {login.id: False}, user="bob")).text
        assert "Give the run a user=" in (await agent.run("Who?")).text

        eraser = calling("erase", server)
        [login] = (await eraser.run("Erase", session="a", user="ada")).pending
        await log_in(app, url, "ada", login.arguments["scopes"])
        assert (await eraser.resume("a", {login.id: True}, user="ada")).text == "Erased."


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"auth": "a-token"}, "For a token, use token="),
        ({"auth": BrowserAuth("tests"), "token": "t"}, "not both"),
        ({"auth": web_app()}, "go together"),
        ({"user": "ada"}, "go together"),
    ],
)
def test_settings_that_do_not_fit(settings, words):
    with pytest.raises((TypeError, ValueError), match=words):
        MCPTools.http("http://127.0.0.1/mcp", **settings)
