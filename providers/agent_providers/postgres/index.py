"""An index in PostgreSQL."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from agent_pipeline import Embedder
from agent_pipeline.retrieval.sql import Filter, Rows, SQLIndex, Tables, passing, schema

from .database import Connection, PostgresDatabase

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
        return await self._transact(work, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL jit = off")

    async def _write(self, work: Callable[[Tables], T]) -> T:
        return await self._transact(work, "LOCK agent_index IN EXCLUSIVE MODE")  # Which lets readers through.

    async def _transact(self, work: Callable[[Tables], T], opening: str) -> T:
        def transaction(connection: Connection) -> T:
            with connection.transaction():
                connection.execute(opening)
                return work(_PostgresTables(connection))

        return await self._database.run(transaction)

    async def aclose(self) -> None:
        """Close the connections."""
        await self._database.aclose()


class _PostgresTables(Tables):
    AMONG = "= ANY(?)"

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def run(self, statement: str, *parameters: Any) -> Rows:
        # Never prepared, since the best plan depends on how common the words and labels are.
        cursor = self._connection.execute(statement.replace("?", "%s"), parameters, prepare=False, binary=True)
        return cursor.fetchall() if cursor.description else []

    def insert(self, table: str, rows: Rows) -> None:
        with self._connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def insert_words(self, rows: Rows) -> None:
        statement = "INSERT INTO agent_words VALUES (%s, to_tsvector('agent_english', %s))"
        self._connection.cursor().executemany(statement, rows)

    def insert_vectors(self, numbers: Sequence[int], vectors: Vectors) -> None:
        if self.run("SELECT 1 WHERE to_regclass('agent_vectors') IS NULL"):  # Without an embedder, no pgvector.
            self.run("CREATE EXTENSION IF NOT EXISTS vector")
            self.run(f"CREATE TABLE agent_vectors ({_PASSAGE}, vector VECTOR NOT NULL)")
        header = struct.pack(">HH", vectors.shape[1], 0)  # pgvector's binary form: this, then big-endian floats.
        with self._connection.cursor().copy("COPY agent_vectors FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["bigint", "bytea"])
            for number, row in zip(numbers, vectors, strict=True):
                copy.write_row((number, header + row.astype(">f4").tobytes()))

    def matching(self, keywords: Sequence[str], filter: Filter, count: int) -> dict[int, float]:
        [(stems,)] = self.run("SELECT tsvector_to_array(to_tsvector('agent_english', ?))", " ".join(keywords))
        any_stem = " | ".join(f"'{stem}'" for stem in stems)  # They hold only letters and digits.
        rows = self.run(_BM25.format(filter=passing(filter, "p.document")), stems, any_stem, *filter, count)
        return dict(rows)

    def nearest(self, vector: Vectors, filter: Filter, count: int) -> list[int]:
        passages = f"JOIN agent_passages p USING (number) WHERE {passing(filter, 'p.document')}" if filter else ""
        statement = f"SELECT number FROM agent_vectors {passages} ORDER BY vector <#> ?::vector LIMIT ?"
        return [number for (number,) in self.run(statement, *filter, str(vector.tolist()), count)]

    def vectors(self, numbers: Sequence[int]) -> Vectors:
        import numpy as np

        rows = self.run("SELECT vector_send(vector) FROM agent_vectors WHERE number = ANY(?) ORDER BY number", numbers)
        return np.stack([np.frombuffer(row, ">f4", offset=4) for (row,) in rows]).astype(np.float32)
