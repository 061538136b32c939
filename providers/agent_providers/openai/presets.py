"""The model strings of services that speak Chat Completions. None of them is ever sent OpenAI's key."""

from __future__ import annotations

from functools import partial

import httpx

from agent_pipeline.kit.vendor import environment

from . import dialects
from .chat import ChatCompletionsClient


def _client(dialect: dialects.Dialect, model: str, address: str | None = None) -> ChatCompletionsClient:
    service = dialect.service
    url = httpx.URL(environment(f"{service.prefix}_BASE_URL") or address or service.url)
    if url.path == "/":  # These vendors' SDKs take the address without the path.
        url = url.copy_with(path=httpx.URL(service.url).path)
    return ChatCompletionsClient(model, service.endpoint({"base_url": str(url)}), dialect)


def ollama(model: str) -> ChatCompletionsClient:
    """Ollama's own variable may leave out the scheme and the port."""
    address = environment("OLLAMA_HOST")
    if address and "://" not in address:
        url = httpx.URL(f"http://{address}")
        address = str(url.copy_with(port=url.port or httpx.URL(dialects.OLLAMA.service.url).port))
    return _client(dialects.OLLAMA, model, address)


deepseek = partial(_client, dialects.DEEPSEEK)
groq = partial(_client, dialects.GROQ)
mistral = partial(_client, dialects.MISTRAL)
openrouter = partial(_client, dialects.OPENROUTER)
