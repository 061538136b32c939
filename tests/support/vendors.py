"""The scripted server in the role of each vendor, which refuses what that vendor would refuse."""

import json
import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import entry_points
from unittest.mock import patch

from agent_providers.anthropic import AnthropicClient
from agent_providers.azure import AzureOpenAIChatClient, AzureOpenAIResponsesClient
from agent_providers.bedrock import BedrockClient
from agent_providers.gemini import GeminiClient
from agent_providers.openai import OpenAIChatClient, OpenAIResponsesClient
from agent_providers.vertex import VertexClaudeClient, VertexGeminiClient
from tests.support import vendor_answers as answers
from tests.support import vendor_rules as rules
from tests.support.model_server import ModelServer, Raw, events, failure

KEY = "sk-test-key"


@dataclass(frozen=True)
class Api:
    make: Callable
    render: Callable
    check: Callable
    messages: str
    address: str = "base_url"


@cache
def _entry_point(prefix):
    return entry_points(group="agent_pipeline.clients")[prefix].load()


def preset(prefix):
    def make(model, base_url, api_key):
        variables = {f"{prefix.upper()}_BASE_URL": base_url, f"{prefix.upper()}_API_KEY": api_key}
        with patch.dict(os.environ, variables):
            return _entry_point(prefix)(model)

    return make


CHAT = Api(OpenAIChatClient, answers.chat, rules.chat, "messages")
RESPONSES = Api(OpenAIResponsesClient, answers.responses, rules.responses, "input")
CLIENTS = {
    "openai-chat": CHAT,
    "openai-responses": RESPONSES,
    "azure-chat": replace(CHAT, make=AzureOpenAIChatClient, address="endpoint"),
    "azure-responses": replace(RESPONSES, make=AzureOpenAIResponsesClient, address="endpoint"),
    "anthropic": Api(AnthropicClient, answers.anthropic, rules.anthropic, "messages"),
    "gemini": Api(GeminiClient, answers.gemini, rules.gemini, "contents"),
    "bedrock": Api(BedrockClient, answers.bedrock, rules.bedrock, "messages"),
    "vertex-claude": Api(partial(VertexClaudeClient, project="p"), answers.anthropic, rules.vertex_claude, "messages"),
    "vertex-gemini": Api(partial(VertexGeminiClient, project="p"), answers.gemini, rules.gemini, "contents"),
}
PRESETS = {
    "deepseek": replace(CHAT, make=preset("deepseek"), check=rules.deepseek),
    "mistral": replace(CHAT, make=preset("mistral"), check=rules.mistral),
    **{prefix: replace(CHAT, make=preset(prefix)) for prefix in ("groq", "ollama", "openrouter")},
}
APIS = CLIENTS | PRESETS


class Vendor(ModelServer):
    """Replies are strings, `Answer`s, or whatever `ModelServer` takes."""

    def __init__(self, name):
        super().__init__()
        self.name, self.api = name, APIS[name]
        self.url = self.url.removesuffix("/v1")

    def client(self, model="test", **settings):
        return self.api.make(model, **{self.api.address: self.url, "api_key": KEY} | settings)

    def script(self, *replies):
        return super().script(*[self.reply(r) if isinstance(r, str | answers.Answer) else r for r in replies])

    def reply(self, answer):
        def reply(request):
            try:
                self.api.check(request)
            except Exception:  # Not 400, which the client might try to mend.
                return failure(418, traceback.format_exc()[-900:])
            body, stream = self.api.render(answers.Answer(answer) if isinstance(answer, str) else answer)
            return self.events(*stream) if self.was_asked_to_stream() else Raw([json.dumps(body).encode()])

        return reply

    def events(self, *items):
        """A stream in the vendor's framing. A string stands for an event that is cut."""
        if self.name != "bedrock":
            return events(*items)
        frames = [answers.aws_frame(item) if isinstance(item, dict) else item for item in items]
        chunks = [frame.encode() if isinstance(frame, str) else frame for frame in frames]
        return Raw(chunks, headers={"content-type": "application/vnd.amazon.eventstream"})

    def was_asked_to_stream(self):
        return bool(self.requests[-1].get("stream")) or self.paths[-1].endswith(("alt=sse", "converse-stream"))

    @property
    def sent(self):
        """The last request as text."""
        return json.dumps(self.requests[-1], ensure_ascii=False)

    @property
    def sent_messages(self):
        return self.requests[-1][self.api.messages]
