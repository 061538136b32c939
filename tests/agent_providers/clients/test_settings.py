"""Addresses, keys and model strings. A client with its vendor's own address gets a transport that sends nothing."""

import json
import sys

import httpx
import pytest

from agent_pipeline import Agent, AuthenticationError, ChatClient, ChatOptions, ModelError
from agent_providers.anthropic import AnthropicClient
from agent_providers.gemini import GeminiClient
from agent_providers.openai import OpenAIChatClient, OpenAIResponsesClient
from tests.support.programs import run_python


async def request_of(kind, model="m", **settings):
    requests = []
    transport = httpx.MockTransport(lambda request: requests.append(request) or httpx.Response(418))
    client = kind(model, http_client=httpx.AsyncClient(transport=transport), **settings)
    with pytest.raises(ModelError, match="418"):
        await Agent(client, options=ChatOptions(max_output_tokens=9)).run("hi")
    return requests[0]


GEMINI_URL = "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent"


@pytest.mark.parametrize(
    ("kind", "variable", "url", "header"),
    [
        (OpenAIChatClient, "OPENAI_API_KEY", "https://api.openai.com/v1/chat/completions", "authorization"),
        (OpenAIResponsesClient, "OPENAI_API_KEY", "https://api.openai.com/v1/responses", "authorization"),
        (AnthropicClient, "ANTHROPIC_API_KEY", "https://api.anthropic.com/v1/messages", "x-api-key"),
        (AnthropicClient, "ANTHROPIC_AUTH_TOKEN", "https://api.anthropic.com/v1/messages", "authorization"),
        (GeminiClient, "GEMINI_API_KEY", GEMINI_URL, "x-goog-api-key"),
        (GeminiClient, "GOOGLE_API_KEY", GEMINI_URL, "x-goog-api-key"),
    ],
)
async def test_the_default_address_and_key(monkeypatch, kind, variable, url, header):
    monkeypatch.setenv(variable, " key\n")
    request = await request_of(kind)
    assert request.url == url
    assert request.headers[header] == ("Bearer key" if header == "authorization" else "key")


async def test_the_other_variables_of_openais_sdk(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1/gateway/?version=2")
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: a:b\nX-Cost: 1")
    request = await request_of(OpenAIChatClient, headers={"x-cost": "2", "User-Agent": "mine"})
    assert request.url == "http://127.0.0.1/gateway/chat/completions?version=2"
    names = "openai-organization", "openai-project", "x-team", "x-cost", "user-agent", "authorization"
    assert list(map(request.headers.get, names)) == ["org", "project", "a:b", "2", "mine", None]


@pytest.mark.parametrize(
    ("url", "field"),
    [
        ("https://api.deepseek.com/v1", "max_tokens"),
        ("https://api.mistral.ai/v1", "max_tokens"),
        ("http://127.0.0.1:11434/v1", "max_tokens"),
        ("https://api.groq.com/openai/v1", "max_completion_tokens"),
        ("http://127.0.0.1:8000/v1", "max_completion_tokens"),
    ],
)
async def test_the_dialect_follows_the_address(url, field):
    assert json.loads((await request_of(OpenAIChatClient, base_url=url)).content)[field] == 9


@pytest.mark.parametrize(
    ("model", "path"),
    [("models/m", "models/m"), ("tunedModels/m", "tunedModels/m"), ("../a?b#c", "models/..%2Fa%3Fb%23c")],
)
async def test_a_gemini_model_stays_in_its_place_in_the_url(model, path):
    request = await request_of(GeminiClient, model, api_key="key")
    assert request.url.raw_path.decode() == f"/v1beta/{path}:generateContent"


@pytest.mark.parametrize(
    ("prefix", "api", "variable", "path"),
    [
        ("openai", "openai-chat", "OPENAI_BASE_URL", "/chat/completions"),
        ("openai-responses", "openai-responses", "OPENAI_BASE_URL", "/responses"),
        ("azure", "azure-responses", "AZURE_OPENAI_ENDPOINT", "/openai/v1/responses"),
        ("anthropic", "anthropic", "ANTHROPIC_BASE_URL", "/v1/messages"),
        ("gemini", "gemini", "GOOGLE_GEMINI_BASE_URL", "/v1beta/models/m%3A1b:generateContent"),
        ("ollama", "ollama", "OLLAMA_BASE_URL", "/v1/chat/completions"),
        ("ollama", "ollama", "OLLAMA_HOST", "/v1/chat/completions"),
        ("groq", "groq", "GROQ_BASE_URL", "/openai/v1/chat/completions"),
    ],
)
async def test_a_model_string_makes_the_client(serve, monkeypatch, prefix, api, variable, path):
    vendor = serve(api).script("ok")
    monkeypatch.setenv(variable, vendor.url.removeprefix("http://") if variable == "OLLAMA_HOST" else vendor.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "key")
    assert (await Agent(f"{prefix}:m:1b").run("hi")).text == "ok"
    assert (vendor.paths, vendor.requests[0].get("model", "m:1b")) == ([path], "m:1b")


@pytest.mark.parametrize("prefix", ["openai", "anthropic", "gemini", "deepseek", "groq", "mistral", "openrouter"])
def test_a_missing_key_names_its_variable(prefix):
    with pytest.raises(AuthenticationError, match=f"{prefix.upper()}_API_KEY"):
        Agent(f"{prefix}:m")


async def test_a_preset_never_gets_openais_key_or_account(serve, monkeypatch):
    vendor = serve("groq").script("ok")
    for name in ("API_KEY", "ORG_ID", "BASE_URL"):
        monkeypatch.setenv(f"OPENAI_{name}", "for-openai")
    monkeypatch.setenv("GROQ_BASE_URL", vendor.url)
    await Agent("groq:m").run("hi")
    assert "for-openai" not in str(vendor.headers[0])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("gpt-4o", "anthropic:, azure:.*ollama:"),
        ("opnai:m", "known prefix"),
        ("groq:", "Name a model"),
        ("azure:", "Name a model"),
    ],
)
def test_a_bad_model_string_says_what_would_do(text, words):
    with pytest.raises(ValueError, match=words):
        Agent(text)


def test_bad_settings_are_named():
    with pytest.raises(TypeError, match=r"'apikey'\. Known: api_key"):
        OpenAIChatClient("m", apikey="key")
    with pytest.raises(ValueError, match="name of a model"):
        AnthropicClient(" ", api_key="key")
    with pytest.raises(ValueError, match="http://"):
        GeminiClient("m", base_url="localhost:80")
    with pytest.raises(AuthenticationError, match="character"):
        OpenAIChatClient("m", api_key="sk-\u200b")


def test_another_package_can_add_a_prefix(tmp_path, monkeypatch):
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    entry = "[agent_pipeline.clients]\nacme = agent_pipeline.testing:ScriptedClient\n"
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_text(entry)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    assert Agent(ChatClient("acme:Hello")).run_sync("hi").text == "Hello"


def test_no_vendors_sdk_is_imported():
    imports = "import sys, " + ", ".join(
        f"agent_providers.{name}" for name in ("openai", "azure", "anthropic", "gemini")
    )
    loaded = run_python("-c", f"{imports}; print(*sys.modules)").split()
    assert not {"openai", "azure", "anthropic", "google", "pydantic"} & set(loaded)


async def test_the_accept_header_of_a_given_client_is_sent():
    requests = []
    transport = httpx.MockTransport(lambda request: requests.append(request) or httpx.Response(418))
    http = httpx.AsyncClient(transport=transport, headers={"Accept": "application/json"})
    with pytest.raises(ModelError, match="418"):
        await Agent(OpenAIChatClient("m", api_key="key", http_client=http)).run("hi")
    assert requests[0].headers["accept"] == "application/json"
