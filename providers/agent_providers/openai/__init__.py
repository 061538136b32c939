"""OpenAI, and every server that speaks its APIs."""

from .chat import OpenAIChatClient
from .responses import OpenAIResponsesClient

__all__ = ["OpenAIChatClient", "OpenAIResponsesClient"]
