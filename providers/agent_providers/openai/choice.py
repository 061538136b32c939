"""Which of OpenAI's two APIs the model string `openai:` uses.

From GPT-5.6 on, Chat Completions refuses function tools unless reasoning is switched off. Responses takes both.
"""

from __future__ import annotations

import re

from agent_pipeline.kit.vendor import HttpChatClient

from .chat import OpenAIChatClient
from .responses import OpenAIResponsesClient

# One digit, since Azure's gpt-35-turbo is no version 35.
_VERSION = re.compile(r"(?:^|[:/])gpt-(\d)(?:\.(\d+))?(?!\d)", re.IGNORECASE)
_FIRST_TO_NEED_RESPONSES = (5, 6)


def client_for(model: str) -> HttpChatClient:
    """Responses for GPT-5.6 and later at OpenAI, and Chat Completions for other models and other servers."""
    version = _VERSION.search(model.strip())
    is_new = version and (int(version[1]), int(version[2] or 0)) >= _FIRST_TO_NEED_RESPONSES
    responses = OpenAIResponsesClient(model)
    is_at_openai = f".{responses.http_endpoint.base_url.host}".endswith(".api.openai.com")
    return responses if is_new and is_at_openai else OpenAIChatClient._beside(responses)
