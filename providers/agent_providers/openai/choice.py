"""Which of OpenAI's two APIs the model string `openai:` uses.

From GPT-5.6 on, Chat Completions refuses function tools unless reasoning is switched off. Responses takes both.
"""

from __future__ import annotations

import re

from agent_pipeline import ChatContext, ChatResponse, ModelError
from agent_pipeline.kit.vendor import HttpChatClient

from .chat import OpenAIChatClient
from .responses import OpenAIResponsesClient

# One digit, since Azure's gpt-35-turbo is no version 35.
_VERSION = re.compile(r"(?:^|[:/])gpt-(\d)(?:\.(\d+))?(?!\d)", re.IGNORECASE)
_FIRST_TO_NEED_RESPONSES = (5, 6)
_USE_RESPONSES = re.compile(r"Function tools.* not supported|use /?(v1/)?responses", re.IGNORECASE)


def client_for(model: str) -> HttpChatClient:
    """Responses for GPT-5.6 and later at OpenAI, and Chat Completions for other models and other servers."""
    version = _VERSION.search(model.strip())
    if not version or (int(version[1]), int(version[2] or 0)) < _FIRST_TO_NEED_RESPONSES:
        return OpenAIChatClient(model)
    responses = OpenAIResponsesClient(model)
    is_at_openai = f".{responses.http_endpoint.base_url.host}".endswith(".api.openai.com")
    return responses if is_at_openai else GatewayClient(responses)


class GatewayClient(OpenAIChatClient):
    """A new GPT model on another server, which may have no Responses API. It switches if it gets OpenAI's refusal."""

    def __init__(self, responses: OpenAIResponsesClient) -> None:
        super().__init__(responses.model)
        self._responses = responses
        self._was_refused = False

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        if not self._was_refused:
            try:
                return await super().get_response(ctx)
            except ModelError as error:
                if error.status != 400 or not _USE_RESPONSES.search(str(error)):
                    raise
                self._was_refused = True
        return await self._responses.get_response(ctx)

    async def aclose(self) -> None:
        await super().aclose()
        await self._responses.aclose()
