"""The tables of an index, as one transaction sees them. A database adds only its full-text and vector search."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from agent_pipeline import AgentError, Document, Hit
from agent_pipeline.stores import Schema

from .passages import Entry

if TYPE_CHECKING:
    from .vectors import Vectors

Filter: TypeAlias = Mapping[bytes, bool]
Rows: TypeAlias = Sequence[tuple[Any, ...]]


class EmbedderMismatchError(AgentError):
    """An index is used with another embedder than the one that filled it."""


class SpokenTurn(NamedTuple):
    number: int
    session: bytes
    speaker: str
    length: int


def schema(integer: str, blob: str, *own_statements: str) -> Schema:
    """Numbers come from `next_number` and are never used twice. A document that is replaced keeps its own."""
    document = f"document {integer} NOT NULL REFERENCES agent_documents ON DELETE CASCADE"
    statements = (
        f"CREATE TABLE agent_index (embedder TEXT, dimensions INTEGER, next_number {integer}, removals {integer})",
        "INSERT INTO agent_index VALUES (NULL, NULL, 0, 0)",
        f"""CREATE TABLE agent_documents (
            number {integer} PRIMARY KEY, id TEXT NOT NULL UNIQUE, metadata TEXT NOT NULL, text TEXT NOT NULL)""",
        f"CREATE TABLE agent_labels (label {blob} NOT NULL, {document}, PRIMARY KEY (label, document))",
        "CREATE INDEX agent_labels_by_document ON agent_labels (document)",
        f"""CREATE TABLE agent_passages (
            number {integer} PRIMARY KEY, {document}, session {blob}, speaker TEXT, length INTEGER, text TEXT)""",
        "CREATE INDEX agent_passages_by_document ON agent_passages (document)",
        "CREATE INDEX agent_passages_by_session ON agent_passages (session, document) WHERE session IS NOT NULL",
    )
    return Schema("index", 1, (*statements, *own_statements))


class Tables(ABC):
    AMONG: str
    """What follows a column, to compare it with a parameter that is a list."""

    @abstractmethod
    def run(self, statement: str, *parameters: Any) -> Rows:
        """The rows of a statement, whose parameters are written `?`."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[object]:
        """What is changed within is changed all at once."""

    @abstractmethod
    def remove(self, ids: list[str]) -> dict[str, int]:
        """Delete documents, within `writing`. Returns the numbers of those that were there."""

    @abstractmethod
    def insert(self, table: str, rows: Rows) -> None: ...

    @abstractmethod
    def insert_words(self, rows: Rows) -> None:
        """Each row is a passage's number and its words."""

    @abstractmethod
    def insert_vectors(self, numbers: Sequence[int], vectors: Vectors) -> None: ...

    @abstractmethod
    def matching(self, keywords: Sequence[str], filter: Filter, count: int) -> dict[int, float]:
        """The best passages that hold any of the words, with their BM25 scores."""

    @abstractmethod
    def nearest(self, vector: Vectors, filter: Filter, count: int) -> list[int]: ...

    @abstractmethod
    def vectors(self, numbers: Sequence[int]) -> Vectors:
        """The vectors of the passages with these numbers, which are given in ascending order."""

    def check_embedder(self, name: str, dimensions: int | None) -> bool:
        """Whether anything was ever added. The name is empty where there is no embedder."""
        [(stored_name, stored_dimensions)] = self.run("SELECT embedder, dimensions FROM agent_index")
        if stored_name is not None and (stored_name != name or dimensions not in (None, stored_dimensions)):
            raise EmbedderMismatchError(
                f"This index was filled with {_describe(stored_name, stored_dimensions)}, and is now used with "
                f"{_describe(name, dimensions)}. Pass the same embedder=, or fill a new index: "
                "await new.add(await old.documents())."
            )
        return stored_name is not None

    def add(self, entries: Sequence[Entry], embedder: str, vectors: Vectors | None) -> None:
        # Before the transaction, so that writers who can work side by side do not queue for this one row.
        needed = sum(1 + len(entry.passages) for entry in entries)
        [(end,)] = self.run("UPDATE agent_index SET next_number = next_number + ? RETURNING next_number", needed)
        dimensions = None if vectors is None else vectors.shape[1]
        with self.writing():
            if not self.check_embedder(embedder, dimensions) and any(entry.passages for entry in entries):
                statement = "UPDATE agent_index SET embedder = ?, dimensions = ? WHERE embedder IS NULL"
                self.run(statement, embedder, dimensions)
                self.check_embedder(embedder, dimensions)  # Another writer may have come first.
            self._replace(entries, vectors, count(end - needed))

    def delete(self, ids: list[str]) -> None:
        with self.writing():
            self.remove(ids)

    def _replace(self, entries: Sequence[Entry], vectors: Vectors | None, numbers: Iterator[int]) -> None:
        known = self.remove([entry.id for entry in entries])
        documents = [(known[entry.id] if entry.id in known else next(numbers), entry) for entry in entries]
        passages = [(next(numbers), document, e, passage) for document, e in documents for passage in e.passages]
        self.insert("agent_documents", [(number, e.id, e.metadata, e.text) for number, e in documents])
        self.insert("agent_labels", sorted((label, number) for number, e in documents for label in e.labels))
        self.insert(
            "agent_passages",
            [(n, document, e.session, e.speaker, p.words.count(" ") + 1, p.text) for n, document, e, p in passages],
        )
        self.insert_words([(number, passage.words) for number, _, _, passage in passages])
        if vectors is not None:
            self.insert_vectors([number for number, *_ in passages], vectors)

    def documents(self, filter: Filter, *, with_text: bool = True) -> list[Document]:
        # One label leads to the documents, so that a user's few are found without a look at all the others.
        leading = [label for label, wanted in filter.items() if wanted][:1]
        among = "AND number IN (SELECT document FROM agent_labels WHERE label = ?)" if leading else ""
        columns = "id, text, metadata" if with_text else "id, '', metadata"
        rows = self.run(
            f"SELECT {columns} FROM agent_documents WHERE {passing(filter, 'number')} {among} ORDER BY number",
            *filter,
            *leading,
        )
        return [Document(id, text, json.loads(metadata)) for id, text, metadata in rows]

    def hits(self, scores: Mapping[int, float]) -> list[Hit]:
        rows = self.run(
            f"""SELECT p.number, d.id, p.text, d.metadata FROM agent_passages p
            JOIN agent_documents d ON d.number = p.document WHERE p.number {self.AMONG}""",
            list(scores),
        )
        hits = {number: Hit(id, text, scores[number], json.loads(metadata)) for number, id, text, metadata in rows}
        return [hits[number] for number in scores]

    def is_turn(self, number: int) -> bool:
        return bool(self.run("SELECT 1 FROM agent_passages WHERE number = ? AND session IS NOT NULL", number))

    def conversations(self, numbers: list[int], filter: Filter) -> list[SpokenTurn]:
        """All turns of the sessions that these passages belong to, in order."""
        rows = self.run(
            f"""SELECT number, session, speaker, length FROM agent_passages p
            WHERE session IN (SELECT session FROM agent_passages WHERE number {self.AMONG})
            AND {passing(filter, "p.document")} ORDER BY session, document, number""",
            numbers,
            *filter,
        )
        return list(map(SpokenTurn._make, rows))


def passing(filter: Filter, document: str) -> str:
    """The condition that a document passes the filter, whose labels are the parameters."""
    labelled = f"EXISTS (SELECT 1 FROM agent_labels l WHERE l.label = ? AND l.document = {document})"
    return " AND ".join(labelled if wanted else f"NOT {labelled}" for wanted in filter.values()) or "TRUE"


def _describe(name: str, dimensions: int | None) -> str:
    size = f" ({dimensions} dimensions)" if dimensions else ""
    return f"the embedder {name!r}{size}" if name else "no embedder"
