"""What is particular to Vertex AI. All credentials are made up, and their tokens come from a server on loopback."""

import asyncio
import json
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.oauth2.credentials import Credentials

from agent_pipeline import Agent, AuthenticationError, Image, ModelError
from agent_providers.vertex import VertexClaudeClient, VertexGeminiClient
from tests.support.model_server import Raw, failure
from tests.support.vendor_answers import Answer


class Tokens(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.count += 1
        lifetime = self.server.lifetimes.pop(0)
        body = {"access_token": f"made-up-token-{self.server.count}", "expires_in": lifetime}
        self.send_response(200 if lifetime else 400)
        self.end_headers()
        self.wfile.write(json.dumps(body if lifetime else {"error": "invalid_grant"}).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def tokens():
    """Gives a token for each of its `lifetimes`, and refuses for a 0."""
    with HTTPServer(("127.0.0.1", 0), Tokens) as server:
        server.url, server.count, server.lifetimes = f"http://127.0.0.1:{server.server_port}", 0, [3600]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def service_account(tokens, tmp_path, monkeypatch):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    key = rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()
    account = {"type": "service_account", "project_id": "lights", "client_email": "agent@lights.example"}
    (tmp_path / "account.json").write_text(json.dumps(account | {"private_key": key, "token_uri": tokens.url}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))


def login(tokens, kind=Credentials):
    secrets = {"refresh_token": "a", "client_id": "b", "client_secret": "c"}
    return kind(None, token_uri=tokens.url, quota_project_id="payer", **secrets)


@pytest.mark.parametrize(
    ("api", "model", "path"),
    [
        ("vertex-gemini", "gemini-x", "/v1beta1/{}/google/models/gemini-x:generateContent"),
        ("vertex-claude", "claude-x@20260101", "/v1/{}/anthropic/models/claude-x@20260101:rawPredict"),
    ],
)
async def test_the_model_string_uses_the_default_credentials(serve, service_account, monkeypatch, api, model, path):
    vendor = serve(api).script("ok")
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", vendor.url)
    monkeypatch.setenv("GOOGLE_API_KEY", "for-the-gemini-api")
    assert (await Agent(f"vertex:{model}").run("hi")).text == "ok"
    assert vendor.paths == [path.format("projects/lights/locations/global/publishers")]
    assert (vendor.headers[0]["authorization"], vendor.headers[0]["x-goog-api-key"]) == ("Bearer made-up-token-1", None)


async def test_a_token_is_renewed_once_and_off_the_event_loop(serve, tokens):
    threads = []

    class Watched(Credentials):
        def refresh(self, request):
            threads.append(threading.current_thread())
            super().refresh(request)

    vendor, tokens.lifetimes = serve("vertex-gemini"), [60, 3600]
    vendor.always = vendor.reply("ok")
    agent = Agent(VertexGeminiClient("m", credentials=login(tokens, Watched), base_url=vendor.url))
    await asyncio.gather(*[agent.run("hi") for _ in range(10)])
    assert (len(threads), threading.current_thread() in threads) == (2, False)
    assert sum(headers["authorization"] == "Bearer made-up-token-2" for headers in vendor.headers) == 9
    assert (vendor.headers[0]["x-goog-user-project"], "/projects/payer/" in vendor.paths[0]) == ("payer", True)


async def test_a_refused_login_says_what_to_do_and_a_quoted_token_is_masked(serve, tokens):
    vendor, tokens.lifetimes = serve("vertex-gemini").script(failure(401, "Bad made-up-token-2")), [0, 3600]
    agent = Agent(VertexGeminiClient("m", credentials=login(tokens), base_url=vendor.url))
    with pytest.raises(AuthenticationError, match=r"invalid_grant.*gcloud auth"):
        await agent.run("hi")
    with pytest.raises(AuthenticationError, match=r"Bad \[secret\]"):
        await agent.run("hi")


async def test_what_is_missing_or_wrong_in_the_settings_is_named(serve, tmp_path, monkeypatch):
    url = serve("vertex-gemini").url
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    with pytest.raises(AuthenticationError, match=r"absent\.json was not found"):
        await Agent(VertexGeminiClient("m", base_url=url)).run("hi")
    with pytest.raises(ModelError, match="GOOGLE_CLOUD_PROJECT"):
        await Agent(VertexGeminiClient("m", credentials=Credentials("token"), base_url=url)).run("hi")
    with pytest.raises(ValueError, match="not the name of a location"):
        VertexGeminiClient("m", location="example.com/")
    with pytest.raises(TypeError, match="api_key="):
        VertexClaudeClient("m", credentials="key")


@pytest.mark.parametrize("location", ["global", "eu", "us", "europe-west1"])
@pytest.mark.parametrize("model", ["m", "google/m", "publishers/google/models/m", "projects/q/locations/x/endpoints/1"])
async def test_gemini_is_asked_where_googles_sdk_asks(location, model):
    from google import genai

    urls = []
    transport = httpx.MockTransport(lambda request: urls.append(request.url) or httpx.Response(418, json={}))
    place = {"project": "p", "location": location, "credentials": Credentials("token")}
    with pytest.raises(ModelError, match="418"):
        await Agent(VertexGeminiClient(model, http_client=httpx.AsyncClient(transport=transport), **place)).run("hi")
    sdk = genai.Client(vertexai=True, http_options={"httpx_client": httpx.Client(transport=transport)}, **place)
    with pytest.raises(genai.errors.ClientError):
        sdk.models.generate_content(model=model, contents="hi")
    assert urls[0] == urls[1]


@pytest.mark.parametrize("location", ["global", "eu", "europe-west1"])
async def test_claude_is_asked_where_and_how_anthropics_sdk_asks(location, ask):
    import anthropic
    import httpx2

    requests = []
    transport = httpx2.MockTransport(lambda request: requests.append(request) or httpx2.Response(418, json={}))
    http = httpx2.AsyncClient(transport=transport)
    ours = VertexClaudeClient("m", project="p", location=location, credentials=Credentials("token"), http_client=http)
    with pytest.raises(ModelError, match="418"):
        await ask(Agent(ours), "hi")
    fields = json.loads(requests[0].content)
    sdk = anthropic.AsyncAnthropicVertex(project_id="p", region=location, access_token="token", http_client=http)
    with pytest.raises(anthropic.APIStatusError):
        await sdk.messages.create(model="m", **{name: fields[name] for name in fields.keys() - {"anthropic_version"}})
    assert requests[1].url == requests[0].url
    # The SDK is written for a later version of the API.
    assert json.loads(requests[1].content) | {"anthropic_version": "vertex-2023-10-16"} == fields


async def test_an_api_key_needs_no_project(serve):
    vendor = serve("vertex-gemini").script("ok")
    await Agent(VertexGeminiClient("m", api_key="key", base_url=vendor.url)).run(Image.from_url("gs://bucket/a.png"))
    assert (vendor.paths[0], vendor.headers[0]["x-goog-api-key"]) == (
        "/v1beta1/publishers/google/models/m:generateContent",
        "key",
    )
    assert vendor.sent_messages[0]["parts"] == [{"fileData": {"fileUri": "gs://bucket/a.png", "mimeType": "image/png"}}]


async def test_claudes_cache_is_marked_in_the_last_block(serve):
    vendor = serve("vertex-claude").script("ok")
    await Agent(vendor.client(prompt_cache=True)).run(["One.", "Two."])
    assert ["cache_control" in block for block in vendor.sent_messages[0]["content"]] == [False, True]


@pytest.mark.parametrize(
    ("api", "field", "model", "millionths"),
    [
        ("vertex-claude", "model", "claude-sonnet-4-5-20250929", "94.95"),
        ("vertex-gemini", "modelVersion", "gemini-2.5-flash", "14.42"),
    ],
)
async def test_a_run_has_a_price(serve, api, field, model, millionths):
    body, _ = (vendor := serve(api)).api.render(Answer("ok"))
    response = await Agent(vendor.script(Raw([json.dumps(body | {field: model}).encode()])).client(model)).run("hi")
    assert response.cost == Decimal(millionths) / 10**6
