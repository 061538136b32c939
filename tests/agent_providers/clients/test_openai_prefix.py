import pytest

from agent_pipeline import Agent, ModelError
from agent_pipeline.kit import as_client
from agent_providers.openai import OpenAIChatClient, OpenAIResponsesClient
from tests.support.model_server import failure
from tests.support.outside import MODELS

NEW = ["gpt-5.6", "gpt-5.6-luna", "gpt-5.10", "gpt-6-astra", "ft:gpt-6-luna:acme::x", MODELS["openai"]]
OTHERS = ["gpt-5.5", "gpt-5", "gpt-5-2025-08-07", "gpt-4o", "gpt-35-turbo", "gpt-oss-120b", "o4-mini", "llama-7"]
REFUSAL = "Function tools with reasoning_effort are not supported for gpt-5.6-luna in /v1/chat/completions."


def weather(city: str) -> str:
    return "sunny"


@pytest.mark.parametrize("address", ["", "https://eu.api.openai.com/v1"])
def test_at_openai_the_model_decides(monkeypatch, address):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-key")
    monkeypatch.setenv("OPENAI_BASE_URL", address)
    assert {type(as_client(f"openai:{name}")) for name in NEW} == {OpenAIResponsesClient}
    assert {type(as_client(f"openai:{name}")) for name in OTHERS} == {OpenAIChatClient}


async def test_a_compatible_server_keeps_chat_completions(model, monkeypatch, ask):
    monkeypatch.setenv("OPENAI_BASE_URL", model.script(failure(400, "Bad"), "Sunny.").url)
    agent = Agent("openai:gpt-5.6-luna", tools=[weather])
    with pytest.raises(ModelError, match="Bad"):
        await ask(agent, "Hi")
    assert (await ask(agent, "Hi")).text == "Sunny."
    assert model.paths == ["/v1/chat/completions"] * 2


async def test_a_gateway_that_passes_on_the_refusal_is_refused_once(serve, monkeypatch, ask):
    gateway = serve("openai-responses").script(failure(400, REFUSAL), "Sunny.", "Still.")
    monkeypatch.setenv("OPENAI_BASE_URL", gateway.url)
    async with Agent("openai:gpt-5.6-luna", tools=[weather]) as agent:
        assert [(await ask(agent, "Hi")).text for _ in range(2)] == ["Sunny.", "Still."]
    assert gateway.paths == ["/chat/completions", "/responses", "/responses"]
