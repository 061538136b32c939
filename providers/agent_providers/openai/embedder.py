"""The Embeddings API."""

from __future__ import annotations

import struct
from base64 import b64decode
from collections.abc import Iterator, Sequence
from typing import Unpack

from agent_pipeline import ModelError
from agent_pipeline.kit import Closing, embeddings_span
from agent_pipeline.kit.vendor import ClientSettings, model_error, present, to_json

from .platform import openai_endpoint

_MOST_TEXTS = 2048
_MOST_TOKENS = 300_000
_LARGEST_VECTOR = 256 * 1024  # 8,192 dimensions, from a server that ignores base64 and writes numbers.


class OpenAIEmbedder(Closing):
    """An `Embedder` behind the Embeddings API, at OpenAI or on any server that speaks it.

    Args:
        model: Such as `"text-embedding-3-small"`.
        dimensions: Shortens the vectors, where the model can.
        **settings: As for `OpenAIChatClient`.
    """

    def __init__(self, model: str, *, dimensions: int | None = None, **settings: Unpack[ClientSettings]) -> None:
        self.model = model
        self.name = f"openai:{model}/{dimensions}" if dimensions else f"openai:{model}"
        self._fields = present(model=model, dimensions=dimensions, encoding_format="base64")
        self._endpoint = openai_endpoint(settings)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """One vector for each text, in as many requests as the API's limits call for."""
        if isinstance(texts, str) or not all(texts):
            raise ValueError("embed() takes a list of texts, none of which is empty.")
        return [vector for batch in _batches(texts) for vector in await self._embed(batch)]

    async def _embed(self, texts: list[str]) -> list[list[float]]:
        service = self._endpoint.service
        with embeddings_span(self.model, "openai") as span:
            request = to_json(self._fields | {"input": texts})
            async with self._endpoint.post(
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


def _batches(texts: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    tokens = 0
    for text in texts:
        most = len(text.encode(errors="replace"))  # A token is at least a byte.
        if batch and (len(batch) == _MOST_TEXTS or tokens + most > _MOST_TOKENS):
            yield batch
            batch, tokens = [], 0
        batch.append(text)
        tokens += most
    if batch:
        yield batch


def _vector(embedding: str | list[float]) -> list[float]:
    if not isinstance(embedding, str):  # Some servers always send numbers.
        return list(embedding)
    data = b64decode(embedding)
    return list(struct.unpack(f"<{len(data) // 4}f", data))
