import asyncio
import threading
import time

import httpx
import pytest
from azure.ai.projects import AIProjectClient
from azure.core.credentials import AccessToken
from azure.identity import AzureCliCredential, aio

from agent_pipeline import Agent, AuthenticationError, ModelError
from agent_providers.azure import AzureOpenAIChatClient, AzureOpenAIResponsesClient
from tests.support.model_server import failure

PROJECT = "https://acme.services.ai.azure.com/api/projects/openai"


class Credential:
    def __init__(self, *lifetimes):
        self.lifetimes, self.scopes, self.threads = list(lifetimes), [], []

    def get_token(self, *scopes, **kwargs):
        self.scopes += scopes
        self.threads.append(threading.current_thread())
        if not self.lifetimes:
            raise OSError("Please run az login.")
        return AccessToken(f"entra-token-{len(self.scopes)}", int(time.time()) + self.lifetimes.pop(0))


class AsyncCredential(Credential):
    async def get_token(self, *scopes, **kwargs):
        await asyncio.sleep(0.01)
        return super().get_token(*scopes)


@pytest.fixture(params=[Credential, AsyncCredential])
def kind(request):
    return request.param


def agent_for(vendor, credential):
    return Agent(vendor.client(api_key=None, credential=credential))


def tokens(vendor):
    return [headers["authorization"].removeprefix("Bearer entra-token-") for headers in vendor.headers]


async def request_of(kind, **settings):
    requests = []
    transport = httpx.MockTransport(lambda request: requests.append(request) or httpx.Response(418))
    with pytest.raises(ModelError, match="418"):
        await Agent(kind(deployment_name="d", http_client=httpx.AsyncClient(transport=transport), **settings)).run("hi")
    return requests[0]


async def test_a_project_has_the_address_and_scope_of_azures_sdk():
    ours, theirs = Credential(3600), Credential(3600)
    request = await request_of(AzureOpenAIResponsesClient, credential=ours, project_endpoint=PROJECT)
    sdk = AIProjectClient(PROJECT, theirs).get_openai_client()
    sdk._refresh_api_key()
    assert (request.url, ours.scopes) == (f"{sdk.base_url}responses", theirs.scopes)


@pytest.mark.parametrize(
    "rest", ["", "/", "/openai/v1/", "/openai/deployments/d/chat/completions?api-version=2024-10-21"]
)
async def test_a_resource_takes_any_address_that_the_portal_shows(rest):
    credential = Credential(3600)
    request = await request_of(AzureOpenAIChatClient, credential=credential, endpoint=f"https://openai.example{rest}")
    assert request.url == "https://openai.example/openai/v1/chat/completions"
    assert credential.scopes == ["https://cognitiveservices.azure.com/.default"]


async def test_a_key_or_a_token_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("FOUNDRY_PROJECT_ENDPOINT", PROJECT)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "key")
    headers = (await request_of(AzureOpenAIChatClient)).headers
    assert (headers["api-key"], headers.get("authorization")) == ("key", None)
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", "token")
    headers = (await request_of(AzureOpenAIChatClient)).headers
    assert (headers.get("api-key"), headers["authorization"]) == (None, "Bearer token")


async def test_a_token_is_kept_until_shortly_before_it_expires(serve, kind):
    vendor = serve("azure-responses").script("a", "b", "c")
    agent = agent_for(vendor, kind(200, 3600))
    for _ in range(3):
        await agent.run("hi")
    assert tokens(vendor) == ["1", "2", "2"]


async def test_runs_at_once_share_one_refresh_that_does_not_block_the_loop(serve):
    vendor, credential = serve("azure-chat").script(*"abcde"), Credential(3600)
    agent = agent_for(vendor, credential)
    await asyncio.gather(*[agent.run("hi") for _ in range(5)])
    assert len(credential.threads) == 1
    assert credential.threads[0] is not threading.current_thread()


def test_a_client_serves_one_event_loop_after_another(serve):
    vendor = serve("azure-chat").script(*"abcd")
    agent = agent_for(vendor, Credential(*[200] * 4))

    async def two_runs():
        await asyncio.gather(agent.run("hi"), agent.run("hi"))

    asyncio.run(two_runs())
    asyncio.run(two_runs())
    assert sorted(tokens(vendor)) == ["1", "2", "3", "4"]


async def test_a_failed_refresh_matters_only_once_the_token_has_expired(serve, kind):
    vendor = serve("azure-chat").script("a", "b")
    agent = agent_for(vendor, kind(200))
    await agent.run("hi")
    await agent.run("hi")
    assert tokens(vendor) == ["1", "1"]
    with pytest.raises(AuthenticationError, match="az login"):
        await agent_for(vendor, kind()).run("hi")


async def test_a_refused_token_stays_out_of_the_error(serve):
    vendor = serve("azure-chat").script(failure(401, "Bad token entra-token-1"))
    with pytest.raises(AuthenticationError, match=r"Bad token \[secret\]"):
        await agent_for(vendor, Credential(3600)).run("hi")


@pytest.mark.parametrize("real", [AzureCliCredential, aio.AzureCliCredential])
async def test_a_credential_of_azure_identity_is_refreshed(serve, real, tmp_path, monkeypatch):
    """The only `az` on the path is ours. Its first token is about to expire, and its second lasts."""
    az, asked, now = tmp_path / "az", tmp_path / "asked", int(time.time())
    az.write_text(
        f"""#!/bin/sh
        if [ -e '{asked}' ]; then number=2 end={now + 3600}; else number=1 end={now + 200}; fi
        echo "$*" >> '{asked}'
        printf '{{"accessToken": "entra-token-%s", "expires_on": %s}}' $number $end
        """
    )
    az.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    vendor = serve("azure-responses").script("a", "b", "c")
    agent = Agent(AzureOpenAIResponsesClient(credential=real(), project_endpoint=vendor.url, deployment_name="d"))
    assert [(await agent.run("hi")).text for _ in range(3)] == ["a", "b", "c"]
    assert tokens(vendor) == ["1", "2", "2"]
    assert asked.read_text().count("--resource https://ai.azure.com") == 2


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "AZURE_OPENAI_ENDPOINT"),
        ({"endpoint": PROJECT}, "AZURE_OPENAI_API_KEY"),
        ({"endpoint": PROJECT, "project_endpoint": PROJECT}, "only one"),
        ({"endpoint": PROJECT, "api_key": "key", "credential": Credential()}, "either"),
        ({"endpoint": PROJECT, "credential": "key"}, "api_key="),
        ({"endpoint": PROJECT, "credential": Credential}, r"DefaultAzureCredential\(\)"),
        ({"endpoint": "acme.openai.azure.com", "api_key": "key"}, "https://"),
    ],
)
def test_bad_settings_are_named(settings, words):
    with pytest.raises((ValueError, TypeError, AuthenticationError), match=words):
        AzureOpenAIResponsesClient("d", **settings)
