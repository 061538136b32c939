"""History in a SQLite file."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from agent_pipeline import Message

from .sql_history import HOLDS_LEASE, SQLHistoryProvider, encode, history_schema
from .sqlite_database import SQLiteDatabase

T = TypeVar("T")
_UPSERT_SESSION = f"""
INSERT INTO agent_sessions AS s (id, owner, length, start, state, updated)
SELECT :session, :owner, :count, coalesce(:start, 0), coalesce(:state, '{{}}'), :now
WHERE :holder IS NULL OR EXISTS ({HOLDS_LEASE})
ON CONFLICT (id) DO UPDATE SET
    owner = CASE WHEN s.length = 0 THEN excluded.owner ELSE s.owner END, length = s.length + excluded.length,
    start = coalesce(:start, s.start), state = coalesce(:state, s.state), updated = excluded.updated, last_write = NULL
RETURNING length
"""


class SQLiteHistoryProvider(SQLHistoryProvider):
    """Keeps sessions in a file, which the processes of one machine can share.

    Args:
        path: The file. It and its folder are made on first use.
        lease: After how many seconds without a sign of life a run's session may be taken over.
    """

    _database: SQLiteDatabase

    def __init__(self, path: str | os.PathLike[str], *, lease: float = 10) -> None:
        super().__init__(SQLiteDatabase(path, history_schema("TEXT")), lease)

    @property
    def lock_scope(self) -> Hashable:
        return id(self) if self._database.path == ":memory:" else self._database.path

    async def _query(self, statement: str, values: Mapping[str, Any], read: Callable[[list[Any]], T]) -> T:
        transact = self._database.read if statement.lstrip().startswith("SELECT") else self._database.write
        return await transact(lambda connection: read(_execute(connection, statement, values)))

    async def _change_lease(self, statement: str, values: Mapping[str, Any], *, patient: bool = True) -> bool:
        # A power cut ends every holder, so a lease need not outlast one.
        return bool(
            await self._database.write(lambda c: _execute(c, statement, values), durable=False, patient=patient)
        )

    async def _append(self, values: Mapping[str, Any], messages: Sequence[Message], *, patient: bool) -> bool:
        def append(connection: sqlite3.Connection) -> bool:
            if not (upserted := _execute(connection, _UPSERT_SESSION, values)):
                return False
            placed = enumerate(messages, upserted[0][0] - len(messages))
            rows = [(values["session"], position, encode(message.to_dict())) for position, message in placed]
            connection.executemany("INSERT INTO agent_messages VALUES (?, ?, ?)", rows)
            return True

        return await self._database.write(append, patient=patient)


def _execute(connection: sqlite3.Connection, statement: str, values: Mapping[str, Any]) -> list[Any]:
    return connection.execute(statement, {**values, "now": time.time()}).fetchall()
