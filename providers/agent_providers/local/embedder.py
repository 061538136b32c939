"""An embedding model in this process."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from agent_pipeline import ModelError
from agent_pipeline.kit import PerProcess, embeddings_span, needs_extra

if TYPE_CHECKING:
    from fastembed import TextEmbedding

_MINI_LM = "Xenova/all-MiniLM-L6-v2"
_loading = PerProcess(threading.Lock)  # fastembed's list of models is global.


class LocalEmbedder:
    """Embeds on this machine, with no key. The model is downloaded on first use, to the Hugging Face cache.

    Args:
        model: The default, a 90 MB model for English, or any that `fastembed` supports.
        threads: How many cores the model may use. By default, all.
    """

    def __init__(self, model: str = _MINI_LM, *, threads: int | None = None) -> None:
        self.name = model
        self._threads = threads
        # A forked child loads its own, since a model's threads stay behind in the parent.
        self._models: PerProcess[list[TextEmbedding]] = PerProcess(list)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """One vector for each text, worked out in a thread."""
        if isinstance(texts, str):
            raise TypeError("embed takes a list of texts, even of one.")
        with embeddings_span(self.name, "local"):
            return await asyncio.to_thread(self._embed, texts)

    def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        with _loading.get():
            if not (loaded := self._models.get()):
                loaded.append(self._load())
        [model] = loaded
        # A batch is padded to its longest text, so texts of like length go together.
        order = sorted(range(len(texts)), key=lambda place: len(texts[place]))
        vectors = dict(zip(order, model.embed([texts[place] for place in order], batch_size=16), strict=True))
        return [vectors[place].tolist() for place in range(len(texts))]

    def _load(self) -> TextEmbedding:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read when onnxruntime is imported.
        with needs_extra("local"):
            from fastembed import TextEmbedding
            from fastembed.common.model_description import ModelSource, PoolingType
            from huggingface_hub.constants import HF_HUB_CACHE

        if all(known["model"] != _MINI_LM for known in TextEmbedding.list_supported_models()):
            TextEmbedding.add_custom_model(
                _MINI_LM, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=_MINI_LM), dim=384
            )
        # fastembed's own default is a temporary folder, which a restart may empty.
        cache = os.environ.get("FASTEMBED_CACHE_PATH", HF_HUB_CACHE)
        try:
            return TextEmbedding(self.name, cache_dir=cache, threads=self._threads)
        except ValueError as error:
            raise ModelError(f"The embedding model {self.name} could not be loaded: {error}") from error
