"""An index in a SQL database."""

from __future__ import annotations

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from agent_pipeline import Document, Hit
from agent_pipeline.kit import operation, set_span_content

from .index import Embedder, Index, Where, checked_embedder, embedded
from .passages import conditions, entries
from .queries import checked_query
from .ranking import Query, rank
from .tables import Tables
from .words import keywords, storable

T = TypeVar("T")


class SQLIndex(Index):
    """An index, except for its connection. Splitting, ranking and the database's work happen off the event loop."""

    def __init__(self, embedder: Embedder | None) -> None:
        self.embedder = checked_embedder(embedder)
        self._embedder_name = "" if embedder is None else embedder.name

    @abstractmethod
    async def _read(self, work: Callable[[Tables], T]) -> T:
        """Run `work` on one snapshot."""

    @abstractmethod
    async def _write(self, work: Callable[[Tables], T]) -> T:
        """Run `work` on a connection that may write."""

    async def add(self, documents: Iterable[Document]) -> None:
        if isinstance(documents, Document):
            raise TypeError("add takes a list of documents, even of one.")
        new = await asyncio.to_thread(entries, list(documents))
        if self.embedder:  # Check for the wrong embedder before its vectors are paid for.
            await self._read(lambda tables: tables.check_embedder(self._embedder_name, None))
        vectors = await embedded(self.embedder, [passage.text for entry in new for passage in entry.passages])
        await self._write(lambda tables: tables.add(new, self._embedder_name, vectors))

    async def delete(self, ids: Iterable[str]) -> None:
        listed = list(ids)
        if isinstance(ids, str) or not all(isinstance(id, str) for id in listed):
            raise TypeError("delete takes a list of ids, even of one, and each is a string.")
        await self._write(lambda tables: tables.delete([id for id in listed if id == storable(id)]))

    async def documents(self, *, where: Where | None = None) -> list[Document]:
        filter = conditions(where)
        return await self._read(lambda tables: tables.documents(filter))

    async def list_metadata(self, *, where: Where | None = None) -> dict[str, Mapping[str, Any]]:
        filter = conditions(where)
        documents = await self._read(lambda tables: tables.documents(filter, with_text=False))
        return {document.id: document.metadata for document in documents}

    async def search(self, query: str, *, limit: int = 10, where: Where | None = None) -> list[Hit]:
        text, filter = checked_query(query, limit), conditions(where)
        if not (text and limit):
            return []
        attributes = {"gen_ai.data_source.id": type(self).__name__, "gen_ai.request.top_k": limit}
        with operation("retrieval", "", attributes) as span:
            vectors = await embedded(self.embedder, [text])
            request = Query(keywords(text), None if vectors is None else vectors[0], filter, limit)
            hits = await self._read(lambda tables: self._search(tables, request))
            found = [{"id": hit.document_id, "score": hit.score} for hit in hits]
            set_span_content(span, {"gen_ai.retrieval.query.text": text, "gen_ai.retrieval.documents": found})
            return hits

    def _search(self, tables: Tables, query: Query) -> list[Hit]:
        if not tables.check_embedder(self._embedder_name, None if query.vector is None else len(query.vector)):
            return []
        return tables.hits(rank(tables, query))
