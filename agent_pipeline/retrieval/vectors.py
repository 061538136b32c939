"""The arithmetic of vectors. Only an index or a tool search that has an embedder imports this, and so NumPy."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from agent_pipeline import ModelError
from agent_pipeline.kit import needs_extra

from .index import Embedder
from .tables import Filter

with needs_extra("rag"):
    import numpy as np
    from numpy.typing import NDArray

Vectors: TypeAlias = NDArray[np.float32]
STORED = np.dtype("<f4")
_BATCH = 256
_FEEDBACK_PASSAGES = 3
_COMMON_TURNS = 12  # What more turns than this have in common is damped.
_STEPS = 6
_MASKS_KEPT = 64


async def unit_vectors(embedder: Embedder, texts: Sequence[str]) -> Vectors:
    """A row for each text, of which there must be one at least."""
    rows = []
    for start in range(0, len(texts), _BATCH):
        batch = texts[start : start + _BATCH]
        vectors = np.array(await embedder.embed(batch), STORED)
        if vectors.ndim != 2 or len(vectors) != len(batch) or not np.isfinite(vectors).all():
            raise ModelError(f"The embedder {embedder.name} did not give one vector of finite numbers for each text.")
        rows.append(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))
        await asyncio.sleep(0)
    return np.concatenate(rows)


def from_bytes(rows: Iterable[bytes], dimensions: int, dtype: str = STORED.str) -> Vectors:
    return np.frombuffer(b"".join(rows), dtype).reshape(-1, dimensions).astype(STORED, copy=False)


def standardised(scores: Vectors) -> Vectors:
    """In standard deviations from the mean, so that scores of different kinds can be added."""
    result: Vectors = (scores - scores.mean()) / max(scores.std(), 1e-6 * abs(scores).max(), 1e-30)
    return result


def summed(keyword_scores: Sequence[float], similarities: Vectors) -> Vectors:
    scores = standardised(np.array(keyword_scores, STORED))
    scores += standardised(similarities)
    return standardised(scores)


def with_feedback(scores: Vectors, passages: Vectors) -> Vectors:
    """The best passages say more about the subject than a short query does, so what resembles them gains."""
    best = np.argsort(-scores, kind="stable")[:_FEEDBACK_PASSAGES]
    subject: Vectors = np.maximum(scores[best], 0) @ passages[best]
    feedback = standardised(passages @ subject)
    feedback += scores
    return feedback


def distinctive_similarities(query: Vectors, turns: Vectors) -> Vectors:
    """Similarities in which what many turns share, such as greetings and the speakers' names, counts for little.

    This is a ridge regression of the query on the turns, solved by a few steps of conjugate gradients.
    """
    centre = turns.mean(axis=0)
    turns = turns - centre
    residual = direction = query - centre
    whitened = np.zeros_like(query)
    for _ in range(_STEPS):
        if (error := residual @ residual) < 1e-10:
            break
        image = (turns @ direction) @ turns + _COMMON_TURNS * direction
        step = error / (direction @ image)
        whitened, residual = whitened + step * direction, residual - step * image
        direction = residual + (residual @ residual) / error * direction
    similarities: Vectors = turns @ whitened
    return similarities


class Matrix:
    """Vectors in memory, under numbers that only ascend."""

    def __init__(self, dimensions: int) -> None:
        self._numbers = np.empty(0, np.int64)
        self._rows: Vectors = np.empty((0, dimensions), STORED)  # With room to grow at the end.
        self._masks: dict[bytes, NDArray[np.bool_]] = {}

    @property
    def last_number(self) -> int:
        return int(self._numbers[-1]) if len(self._numbers) else -1

    def extend(self, numbers: Sequence[int], rows: Iterable[bytes]) -> None:
        start, end, dimensions = len(self._numbers), len(self._numbers) + len(numbers), self._rows.shape[1]
        if end > len(self._rows):
            grown = np.empty((2 * end, dimensions), STORED)  # Pages that are never written take no memory.
            grown[:start] = self._rows[:start]
            self._rows = grown
        self._rows[start:end] = from_bytes(rows, dimensions)
        self._numbers = np.append(self._numbers, numbers)
        self._masks.clear()

    def keep(self, numbers: Sequence[int]) -> None:
        kept = np.flatnonzero(np.isin(self._numbers, numbers))
        self._numbers, self._rows = self._numbers[kept], self._rows[kept]
        self._masks.clear()

    def rows(self, numbers: Sequence[int]) -> Vectors:
        return self._rows[np.searchsorted(self._numbers, numbers)]

    def nearest(
        self, query: Vectors, count: int, filter: Filter, labelled: Callable[[bytes], Sequence[int]]
    ) -> list[int]:
        """`labelled` gives the numbers that have a label. It is asked again only after the rows have changed."""
        numbers, rows = self._numbers, self._rows[: len(self._numbers)]
        if len(self._masks) > _MASKS_KEPT:
            self._masks.clear()
        for label in filter.keys() - self._masks.keys():
            self._masks[label] = np.isin(numbers, labelled(label))
        if masks := [self._masks[label] == wanted for label, wanted in filter.items()]:
            places = np.flatnonzero(np.all(masks, axis=0))
            # Copying rows costs more than multiplying them, so it pays only for a few.
            similarities = rows[places] @ query if len(places) * 8 < len(rows) else (rows @ query)[places]
            numbers = numbers[places]
        else:
            similarities = rows @ query
        if len(numbers) > count:
            numbers = numbers[np.argpartition(similarities, -count)[-count:]]
        nearest: list[int] = numbers.tolist()
        return nearest
