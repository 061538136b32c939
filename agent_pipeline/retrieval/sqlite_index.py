"""An index in a SQLite file."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from agent_pipeline.stores import SQLiteDatabase

from .index import Embedder
from .sql_index import SQLIndex
from .tables import Filter, Rows, Tables, passing, schema
from .words import any_of

if TYPE_CHECKING:
    from .vectors import Matrix, Vectors

T = TypeVar("T")
_SCHEMA = schema(
    "INTEGER",
    "BLOB",
    "CREATE TABLE agent_vectors (number INTEGER PRIMARY KEY REFERENCES agent_passages ON DELETE CASCADE, vector BLOB)",
    "CREATE VIRTUAL TABLE agent_words USING fts5 (words, tokenize = 'porter ascii')",
    """CREATE TRIGGER agent_words_follow AFTER DELETE ON agent_passages
    BEGIN DELETE FROM agent_words WHERE rowid = old.number; END""",
)
_LABELLED = "SELECT number FROM agent_labels JOIN agent_passages USING (document) WHERE label = ?"
_ROWS_AT_ONCE = 4096


class SQLiteIndex(SQLIndex):
    """Finds passages by their words and, with an embedder, by their meaning too. Processes can share the file.

    Args:
        path: The file, which is made on first use and may also hold sessions, or `":memory:"`.
        embedder: Needs NumPy, which the `rag` and `local` extras bring. The vectors are searched in memory.
    """

    def __init__(self, path: str | os.PathLike[str], embedder: Embedder | None = None) -> None:
        super().__init__(embedder)
        self._database = SQLiteDatabase(path, _SCHEMA)
        self._loaded = _Loaded()

    async def _read(self, work: Callable[[Tables], T]) -> T:
        return await self._database.read(lambda connection: work(_SQLiteTables(connection, self._loaded)))

    async def _write(self, work: Callable[[Tables], T]) -> T:
        return await self._database.write(lambda connection: work(_SQLiteTables(connection, self._loaded)))

    async def aclose(self) -> None:
        """Close the file and let go of the vectors."""
        await self._database.aclose()
        self._loaded = _Loaded()


@dataclass
class _Loaded:
    """The vectors that were read so far. Only the database's reading thread touches them."""

    matrix: Matrix | None = None
    removals: int = 0


class _SQLiteTables(Tables):
    AMONG = "IN (SELECT value FROM json_each(?))"

    def __init__(self, connection: sqlite3.Connection, loaded: _Loaded) -> None:
        self._connection = connection
        self._loaded = loaded

    def run(self, statement: str, *parameters: Any) -> Rows:
        values = [json.dumps(value) if isinstance(value, list) else value for value in parameters]
        return self._connection.execute(statement, values).fetchall()

    def writing(self) -> AbstractContextManager[object]:
        return nullcontext()  # All of a write is one transaction here, so numbers ascend in the order of commits.

    def remove(self, ids: list[str]) -> dict[str, int]:
        removed = self.run(f"DELETE FROM agent_documents WHERE id {self.AMONG} RETURNING id, number", ids)
        if removed:
            self.run("UPDATE agent_index SET removals = removals + 1")
        return dict(removed)

    def insert(self, table: str, rows: Rows) -> None:
        if rows:
            self._connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)

    def insert_words(self, rows: Rows) -> None:
        self.insert("agent_words (rowid, words)", rows)

    def insert_vectors(self, numbers: Sequence[int], vectors: Vectors) -> None:
        self.insert("agent_vectors", [(number, row.data) for number, row in zip(numbers, vectors, strict=True)])

    def matching(self, keywords: Sequence[str], filter: Filter, count: int) -> dict[int, float]:
        test = passing(filter, "(SELECT document FROM agent_passages WHERE number = agent_words.rowid)")
        statement = f"SELECT rowid, -bm25(agent_words) FROM agent_words(?) WHERE {test} ORDER BY 2 DESC LIMIT ?"
        return dict(self.run(statement, any_of(keywords), *filter, count))

    def nearest(self, vector: Vectors, filter: Filter, count: int) -> list[int]:
        return self._matrix().nearest(vector, count, filter, lambda label: self._numbers(_LABELLED, label))

    def vectors(self, numbers: Sequence[int]) -> Vectors:
        return self._matrix().rows(numbers)

    def _matrix(self) -> Matrix:
        """Brought up to date with what any process has written since."""
        from .vectors import Matrix

        loaded = self._loaded
        [(dimensions, removals)] = self.run("SELECT dimensions, removals FROM agent_index")
        if loaded.matrix is None:
            loaded.matrix = Matrix(dimensions)
        elif loaded.removals != removals:
            loaded.matrix.keep(self._numbers("SELECT number FROM agent_passages"))
        loaded.removals = removals
        statement = "SELECT number, vector FROM agent_vectors WHERE number > ? ORDER BY number LIMIT ?"
        while rows := self.run(statement, loaded.matrix.last_number, _ROWS_AT_ONCE):
            loaded.matrix.extend(*zip(*rows, strict=True))
        return loaded.matrix

    def _numbers(self, query: str, *parameters: Any) -> list[int]:
        """As one value, which is several times as fast as a row for each."""
        numbers: list[int] = json.loads(self.run(f"SELECT json_group_array(number) FROM ({query})", *parameters)[0][0])
        return numbers
