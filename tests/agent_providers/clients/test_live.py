"""A real model behind a real server, which speaks three of the APIs and drops kept-alive connections."""

from typing import Literal

import pytest
from pydantic import BaseModel

from agent_pipeline import (
    Agent,
    ChatOptions,
    ContextWindowError,
    Image,
    InMemoryHistoryProvider,
    Message,
    ToolCall,
    tool,
)
from agent_pipeline.testing import ScriptedClient
from agent_providers.anthropic import AnthropicClient
from agent_providers.openai import OpenAIChatClient, OpenAIResponsesClient
from tests.support.llama_server import llama_server

BRIEF = ChatOptions(temperature=0, max_output_tokens=24)


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama") / "log") as url:
        yield {
            "chat": OpenAIChatClient("smol", base_url=f"{url}/v1", api_key="none"),
            "responses": OpenAIResponsesClient("smol", base_url=f"{url}/v1", api_key="none"),
            "anthropic": AnthropicClient("smol", base_url=url, api_key="none"),
        }


@pytest.fixture(params=["chat", "responses", "anthropic"])
def client(request, clients):
    return clients[request.param]


async def test_an_answer(client, ask):
    response = await ask(Agent(client, options=BRIEF), "What is the capital of France?")
    assert "Paris" in response.text
    assert response.usage.input_tokens > 10
    assert response.usage.output_tokens > 1


@pytest.mark.parametrize("api", ["chat", "anthropic"])  # Its Responses API calls a cut answer completed.
async def test_an_answer_cut_by_the_limit(clients, api, ask):
    response = await ask(
        Agent(clients[api], options=ChatOptions(temperature=0, max_output_tokens=3)), "Tell a long story."
    )
    assert (response.finish_reason, response.usage.output_tokens) == ("length", 3)


async def test_too_much_input(client):
    with pytest.raises(ContextWindowError):
        await Agent(client, options=BRIEF).run("word " * 2000)


class Capital(BaseModel):
    city: Literal["Paris"]


async def test_structured_output(clients):
    """The server reads a schema only in Chat Completions."""
    response = await Agent(clients["chat"], options=BRIEF).run("What is the capital of France?", output_type=Capital)
    assert response.output == Capital(city="Paris")


async def test_an_old_image_does_not_ruin_a_session_with_a_blind_model(client):
    history = [Message("user", Image(b"png", "image/png")), Message("assistant", "A cat.")]
    assert (await Agent(client, options=BRIEF).run([*history, "Hello."])).text


@pytest.mark.parametrize("ask", ["streamed"], indirect=True)
async def test_one_session_with_tool_calls_goes_through_every_api(clients, ask):
    @tool(final=True)
    def weather(city: Literal["Paris"]) -> str:
        """The weather in a city."""
        return "Sunny."

    # So small a model calls a tool only if it has seen that done, so each API must carry the earlier calls.
    history, question = InMemoryHistoryProvider(), "Weather in Paris?"
    teacher = ScriptedClient(ToolCall("a", "weather", {"city": "Paris"}), repeat=True)
    options = ChatOptions(temperature=0, max_output_tokens=40, tool_choice="required")
    for client in [teacher, teacher, *clients.values()]:
        response = await ask(
            Agent(client, tools=[weather], options=options, context_providers=[history]), question, session="s"
        )
        assert (response.text, response.tool_calls[0].arguments) == ("Sunny.", {"city": "Paris"})
