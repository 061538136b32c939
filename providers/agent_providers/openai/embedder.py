"""The Embeddings API."""

from __future__ import annotations

import re
import struct
from base64 import b64decode
from collections.abc import Sequence
from typing import Unpack

from agent_pipeline import ModelError
from agent_pipeline.kit import Closing, embeddings_span
from agent_pipeline.kit.vendor import ClientSettings, model_error, present, to_json

from .platform import openai_endpoint

_MOST_TEXTS = 2048
_MOST_TOKENS = 300_000
_TOO_MANY = re.compile(r"batch|too many (inputs|texts)|(tokens|inputs|items) per request", re.IGNORECASE)
_LARGEST_VECTOR = 256 * 1024  # 8,192 dimensions, from a server that ignores base64 and writes numbers.


class OpenAIEmbedder(Closing):
    """An `Embedder` behind the Embeddings API, at OpenAI or on any server that speaks it.

    Args:
        model: Such as `"text-embedding-3-small"`.
        dimensions: Shortens the vectors, where the model can.
        batch_size: The most texts in one request. It is halved whenever the server refuses a request as too large.
        **settings: As for `OpenAIChatClient`.
    """

    def __init__(
        self,
        model: str,
        *,
        dimensions: int | None = None,
        batch_size: int = _MOST_TEXTS,
        **settings: Unpack[ClientSettings],
    ) -> None:
        if not isinstance(batch_size, int) or batch_size < 1:
            raise ValueError(f"batch_size={batch_size!r} must be a whole number from 1 up.")
        self._batch_size = batch_size
        self.model = model
        self.name = f"openai:{model}/{dimensions}" if dimensions else f"openai:{model}"
        self._fields = present(model=model, dimensions=dimensions, encoding_format="base64")
        self._endpoint = openai_endpoint(settings)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """One vector for each text, in as many requests as the API's limits call for."""
        if isinstance(texts, str) or not all(texts):
            raise ValueError("embed() takes a list of texts, none of which is empty.")
        vectors: list[list[float]] = []
        size = self._batch_size
        while len(vectors) < len(texts):
            batch = _within_tokens(texts[len(vectors) : len(vectors) + size])
            try:
                vectors += await self._embed(batch)
            except ModelError as error:
                is_too_large = error.status == 413 or (error.status in (400, 422) and _TOO_MANY.search(str(error)))
                if len(batch) == 1 or not is_too_large:
                    raise
                size = len(batch) // 2
        self._batch_size = size  # Only now, since one text that is too long gets the same refusal at any size.
        return vectors

    async def _embed(self, texts: list[str]) -> list[list[float]]:
        service = self._endpoint.service
        with embeddings_span(self.model, "openai") as span:
            request = to_json(self._fields | {"input": texts})
            async with await self._endpoint.post(
                "embeddings", request, limit=2**20 + _LARGEST_VECTOR * len(texts)
            ) as response:
                body = response.body
                try:
                    if body.get("error"):
                        raise model_error(service, None, body, response.secrets)
                    items = sorted(body["data"], key=lambda item: item.get("index") or 0)
                    vectors = [_vector(item["embedding"]) for item, _ in zip(items, texts, strict=True)]
                except (AttributeError, LookupError, TypeError, ValueError, struct.error) as error:
                    raise ModelError(
                        f"{service} did not answer with a vector for each text. Check base_url."
                    ) from error
            span.set({"gen_ai.usage.input_tokens": (body.get("usage") or {}).get("prompt_tokens")})
        return vectors

    async def aclose(self) -> None:
        """Close the connections once they are idle. The embedder can be used again."""
        await self._endpoint.aclose()


def _within_tokens(texts: Sequence[str]) -> list[str]:
    """As many of the first texts as one request may hold, and at least one."""
    tokens = 0
    for count, text in enumerate(texts):
        tokens += len(text.encode(errors="replace"))  # A token is at least a byte.
        if count and tokens > _MOST_TOKENS:
            return list(texts[:count])
    return list(texts)


def _vector(embedding: str | list[float]) -> list[float]:
    if not isinstance(embedding, str):  # Some servers always send numbers.
        return list(embedding)
    data = b64decode(embedding)
    return list(struct.unpack(f"<{len(data) // 4}f", data))
