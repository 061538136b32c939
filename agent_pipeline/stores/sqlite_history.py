"""History in a SQLite file."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from agent_pipeline import Message

from .sql_history import HOLDS_LEASE, SQLHistoryProvider, history_schema
from .sqlite_database import SQLiteDatabase

T = TypeVar("T")
_UPSERT_SESSION = f"""
INSERT INTO agent_sessions AS s (id, owner, length, start, state, updated)
SELECT :session, :owner, :count, coalesce(:start, 0), coalesce(:state, '{{}}'), :now
WHERE :holder IS NULL OR EXISTS ({HOLDS_LEASE})
ON CONFLICT (id) DO UPDATE SET
    owner = CASE WHEN s.length = 0 THEN excluded.owner ELSE s.owner END, length = s.length + excluded.length,
    start = coalesce(:start, s.start), state = coalesce(:state, s.state), updated = excluded.updated, last_write = NULL
"""
# The usual step. It leaves `owner` alone, since to set that writes a page of its index, even if the value is the same.
_EXTEND_SESSION = f"""
UPDATE agent_sessions SET length = length + :count, updated = :now, last_write = NULL
WHERE id = :session AND length > 0 AND :state IS NULL AND EXISTS ({HOLDS_LEASE})
"""
_ADD_MESSAGE = "INSERT INTO agent_messages VALUES (?, (SELECT length FROM agent_sessions WHERE id = ?) + ?, ?)"
_LOAD = """
SELECT -1, state, owner FROM agent_sessions WHERE id = :session UNION ALL
SELECT position, message, NULL FROM agent_messages
WHERE session = :session AND position >= (SELECT start FROM agent_sessions WHERE id = :session) ORDER BY 1
"""
_LEASE_CHANGES = {
    "claim": """
        INSERT INTO agent_leases AS l VALUES (:session, :holder, :now + :lease)
        ON CONFLICT (session) DO UPDATE SET holder = excluded.holder, expires = excluded.expires
        WHERE l.holder IN (:holder, :gone) OR (l.holder = :stalled AND l.expires < :now)
    """,
    "renew": "UPDATE agent_leases SET expires = :now + :lease WHERE session = :session AND holder = :holder",
    "release": "DELETE FROM agent_leases WHERE session = :session AND holder = :holder",
}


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

    async def _load(self, session: str, read: Callable[[list[Any]], T]) -> T:
        return await self._query(_LOAD, {"session": session}, read)

    async def _change_lease(self, change: str, values: Mapping[str, Any], *, patient: bool = True) -> bool:
        def apply(connection: sqlite3.Connection) -> bool:
            return connection.execute(_LEASE_CHANGES[change], {**values, "now": time.time()}).rowcount > 0

        # A power cut ends every holder, so a lease need not outlast one.
        return await self._database.write(apply, durable=False, patient=patient)

    async def _append(self, values: Mapping[str, Any], messages: Sequence[Message], *, patient: bool) -> bool:
        def append(connection: sqlite3.Connection) -> bool:
            session, given = values["session"], {**values, "now": time.time()}
            if not (
                connection.execute(_EXTEND_SESSION, given).rowcount
                or connection.execute(_UPSERT_SESSION, given).rowcount
            ):
                return False
            for offset, text in enumerate(self._as_rows(session, messages), -len(messages)):
                connection.execute(_ADD_MESSAGE, (session, session, offset, text))
            return True

        return await self._database.write(append, patient=patient)


def _execute(connection: sqlite3.Connection, statement: str, values: Mapping[str, Any]) -> list[Any]:
    return connection.execute(statement, {**values, "now": time.time()}).fetchall()
