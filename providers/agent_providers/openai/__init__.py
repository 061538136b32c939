"""OpenAI, and every server that speaks its APIs."""

from .chat import OpenAIChatClient

__all__ = ["OpenAIChatClient"]
