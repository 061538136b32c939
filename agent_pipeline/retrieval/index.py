"""The two interfaces of retrieval: where documents are kept, and what turns text into vectors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from agent_pipeline import Document, Hit
from agent_pipeline.kit import Closing

if TYPE_CHECKING:
    from .vectors import Vectors

Where: TypeAlias = Mapping[str, Any]
MEMORY_OF = "memory_of"
"""The key, in the metadata of a memory, of the user whom it belongs to."""


class Embedder(Protocol):
    """Turns texts into vectors that lie close together where the meanings do."""

    name: str
    """Stored in an index, which then refuses any other. It must differ wherever the vectors do."""

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """One vector for each text, in order, without blocking the event loop. They need not have unit length."""


def checked_embedder(embedder: Embedder | None) -> Embedder | None:
    """The argument, or a `TypeError` if it is neither an embedder nor `None`."""
    name = getattr(embedder, "name", None)
    if embedder is not None and not (hasattr(embedder, "embed") and name and isinstance(name, str)):
        raise TypeError("embedder= takes an object with a name and an embed method, such as LocalEmbedder().")
    return embedder


async def embedded(embedder: Embedder | None, texts: Sequence[str]) -> Vectors | None:
    """A row of unit length for each text. NumPy is imported only where there is something to embed."""
    if embedder is None or not texts:
        return None
    from .vectors import unit_vectors

    return await unit_vectors(embedder, texts)


class Index(Closing, ABC):
    """Keeps documents and finds their passages.

    `where` selects the documents for which `metadata.get(key)` equals each given JSON value, so `None` asks for
    those without the key.
    """

    @abstractmethod
    async def add(self, documents: Iterable[Document]) -> None:
        """Store all of the documents or none. One whose id is known replaces the old one, in its place."""

    @abstractmethod
    async def delete(self, ids: Iterable[str]) -> None:
        """Remove documents. An unknown id is no error."""

    @abstractmethod
    async def documents(self, *, where: Where | None = None) -> list[Document]:
        """The documents, whole, in the order in which they were first added."""

    async def list_metadata(self, *, where: Where | None = None) -> dict[str, Mapping[str, Any]]:
        """The documents' metadata by their ids. Override it if your index can spare the loading of their texts."""
        return {document.id: document.metadata for document in await self.documents(where=where)}

    @abstractmethod
    async def search(self, query: str, *, limit: int = 10, where: Where | None = None) -> list[Hit]:
        """At most `limit` passages, best first. The query is plain text, and never syntax."""


def checked_index(index: Index) -> Index:
    if not hasattr(index, "search"):
        raise TypeError(f"Pass an index, such as SQLiteIndex(path), not a {type(index).__name__}.")
    return index
