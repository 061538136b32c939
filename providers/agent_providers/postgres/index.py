"""An index in PostgreSQL.

Writers work side by side. Of two that write the same document, the later waits, fails on its id, and is run again.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from agent_pipeline import Embedder
from agent_pipeline.kit import needs_extra
from agent_pipeline.retrieval.sql import Filter, Rows, SQLIndex, Tables, passing, schema

from .database import PostgresDatabase
from .pool import Connection

with needs_extra("postgres"):
    import psycopg

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Vectors = NDArray[np.float32]

T = TypeVar("T")
_PASSAGE = "number BIGINT PRIMARY KEY REFERENCES agent_passages ON DELETE CASCADE"
_SCHEMA = schema(
    "BIGINT",
    "BYTEA",
    # English stems as in SQLite: stop words are indexed, for the queries that have no other words.
    "CREATE TEXT SEARCH DICTIONARY agent_stems (TEMPLATE = snowball, LANGUAGE = porter)",
    "CREATE TEXT SEARCH CONFIGURATION agent_english (COPY = english)",
    "ALTER TEXT SEARCH CONFIGURATION agent_english ALTER MAPPING REPLACE english_stem WITH agent_stems",
    f"CREATE TABLE agent_words ({_PASSAGE}, words TSVECTOR NOT NULL)",
    "CREATE INDEX agent_words_by_stem ON agent_words USING gin (words)",
)
# PostgreSQL's own ts_rank does not know that rare words tell more, so this is BM25 as FTS5 computes it.
_BM25 = """
WITH size AS MATERIALIZED (SELECT count(*)::float AS passages, avg(length)::float AS length FROM agent_passages),
found AS MATERIALIZED (
    SELECT number, lexeme, cardinality(positions) AS times, count(*) OVER (PARTITION BY lexeme)::float AS holders
    FROM agent_words, unnest(ts_filter(setweight(words, 'A', ?::text[]), '{{a}}')) WHERE words @@ ?::tsquery
)
SELECT number, sum(
    greatest(ln((passages - holders + 0.5) / (holders + 0.5)), 1e-6)
    * times * 2.2 / (times + 1.2 * (0.25 + 0.75 * p.length / size.length))
) FROM found JOIN agent_passages p USING (number), size WHERE {filter} GROUP BY number ORDER BY 2 DESC, 1 LIMIT ?
"""
_ROWS_AT_ONCE = 200
# PostgreSQL's parser would cut 550e8400abc into a number and a word. A letter in front keeps it whole, and this one is
# in no other word, since accents are dropped.
_NUMBER_THEN_LETTERS = re.compile(r"\b([0-9]+e[0-9]+)[^\W0-9]\w*")
_KEPT_WHOLE = "é\\g<0>"


class PostgresIndex(SQLIndex):
    """Ranks as `SQLiteIndex` does, in a database that many machines share.

    Args:
        dsn: Such as `postgresql://user:password@host/database`. The tables are made on first use.
        embedder: Needs NumPy, and the pgvector extension on the server.
        max_connections: The size of the pool.
        timeout: For how many seconds a server that has gone away is waited for.
    """

    def __init__(
        self, dsn: str, embedder: Embedder | None = None, *, max_connections: int = 10, timeout: float = 15
    ) -> None:
        super().__init__(embedder)
        self._database = PostgresDatabase(dsn, _SCHEMA, max_connections=max_connections, timeout=timeout)

    async def _read(self, work: Callable[[Tables], T]) -> T:
        def read(connection: Connection) -> T:
            with connection.transaction():
                connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL jit = off")
                return work(_PostgresTables(self._database, connection.cursor(binary=True)))

        return await self._database.run(read)

    async def _write(self, work: Callable[[Tables], T]) -> T:
        # This cursor puts the values into the statement's text, as `PostgresDatabase.writing` needs.
        return await self._database.run(lambda c: work(_PostgresTables(self._database, psycopg.ClientCursor(c))))

    async def aclose(self) -> None:
        """Close the connections."""
        await self._database.aclose()


class _PostgresTables(Tables):
    AMONG = "= ANY(?)"

    def __init__(self, database: PostgresDatabase, cursor: psycopg.Cursor[tuple[Any, ...]]) -> None:
        self._database = database
        self._cursor = cursor

    def run(self, statement: str, *parameters: Any) -> Rows:
        self._cursor.execute(statement.replace("?", "%s"), parameters)
        return self._cursor.fetchall() if self._cursor.description else []

    def writing(self) -> AbstractContextManager[object]:
        return self._database.writing(self._cursor.connection)

    def remove(self, ids: list[str]) -> dict[str, int]:
        statement = "DELETE FROM agent_documents WHERE id = ANY(?) RETURNING id, number"
        ordered, removed = sorted(ids), dict[str, int]()  # In one order, so that large writes do not deadlock.
        for start in range(0, len(ordered), _ROWS_AT_ONCE):
            removed.update(self.run(statement, ordered[start : start + _ROWS_AT_ONCE]))
        return removed

    def insert(self, table: str, rows: Rows) -> None:
        if rows:
            self._insert(table, ", ".join("?" * len(rows[0])), rows)

    def insert_words(self, rows: Rows) -> None:
        marked = ((number, _NUMBER_THEN_LETTERS.sub(_KEPT_WHOLE, words)) for number, words in rows)
        self._insert("agent_words", "?, to_tsvector('agent_english', ?)", marked)

    def insert_vectors(self, numbers: Sequence[int], vectors: Vectors) -> None:
        if self.run("SELECT 1 WHERE to_regclass('agent_vectors') IS NULL"):  # Without an embedder, no pgvector.
            self.run("CREATE EXTENSION IF NOT EXISTS vector")
            self.run(f"CREATE TABLE agent_vectors ({_PASSAGE}, vector {self._pgvector}.vector NOT NULL)")
        form = f"[{','.join(['%.9g'] * vectors.shape[1])}]"  # Nine digits give the same 32-bit float back.
        texts = (form % tuple(row.tolist()) for row in vectors)
        self._insert("agent_vectors", "?, ?", zip(numbers, texts, strict=True))

    def matching(self, keywords: Sequence[str], filter: Filter, count: int) -> dict[int, float]:
        text = " ".join(keywords)
        stems = self._stems(_NUMBER_THEN_LETTERS.sub(_KEPT_WHOLE, text))
        wanted = [f"'{stem}'" for stem in stems]  # They hold only letters and digits.
        for word in _NUMBER_THEN_LETTERS.finditer(text):  # Earlier releases stored such a word in its pieces.
            wanted += self.run("SELECT phraseto_tsquery('agent_english', ?)::text", word[0])[0]
            stems = [*stems, word[1]]
        statement = _BM25.format(filter=passing(filter, "p.document"))
        return dict(self.run(statement, stems, " | ".join(wanted), *filter, count))

    def nearest(self, vector: Vectors, filter: Filter, count: int) -> list[int]:
        passages = f"JOIN agent_passages p USING (number) WHERE {passing(filter, 'p.document')}" if filter else ""
        distance = f"vector OPERATOR({self._pgvector}.<#>) ?::{self._pgvector}.vector"
        statement = f"SELECT number FROM agent_vectors {passages} ORDER BY {distance} LIMIT ?"
        return [number for (number,) in self.run(statement, *filter, str(vector.tolist()), count)]

    def vectors(self, numbers: Sequence[int]) -> Vectors:
        import numpy as np

        # pgvector's binary form is a header of four bytes, and then big-endian floats.
        binary = f"{self._pgvector}.vector_send(vector)"
        rows = self.run(f"SELECT {binary} FROM agent_vectors WHERE number = ANY(?) ORDER BY number", numbers)
        return np.stack([np.frombuffer(row, ">f4", offset=4) for (row,) in rows]).astype(np.float32)

    @cached_property
    def _pgvector(self) -> str:
        """The quoted name of pgvector's schema. A database has only one, which may not be on the `search_path`."""
        return str(self.run("SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'")[0][0])

    def _stems(self, text: str) -> list[str]:
        return list(self.run("SELECT tsvector_to_array(to_tsvector('agent_english', ?))", text)[0][0])

    def _insert(self, table: str, row: str, rows: Iterable[tuple[Any, ...]]) -> None:
        remaining = iter(rows)
        while batch := list(islice(remaining, _ROWS_AT_ONCE)):
            places = ", ".join([f"({row})"] * len(batch))
            self.run(f"INSERT INTO {table} VALUES {places}", *[value for values in batch for value in values])
