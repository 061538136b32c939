"""OpenAI, and every server that speaks its APIs."""

from .chat import OpenAIChatClient
from .embedder import OpenAIEmbedder
from .responses import OpenAIResponsesClient

__all__ = ["OpenAIChatClient", "OpenAIEmbedder", "OpenAIResponsesClient"]
