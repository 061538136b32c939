"""History in PostgreSQL.

Every write is one statement, so a client that stalls never holds a row that the next holder of its session needs.

A write whose connection is lost is sent again. The first copy may have been stored, or may still arrive at any later
time. So each write leaves a receipt in `agent_records`, and a copy that finds it does nothing.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from agent_pipeline import Message
from agent_pipeline.kit import PerProcess
from agent_pipeline.stores import HOLDS_LEASE, UPSERT_SESSION, SQLHistoryProvider, encode, history_schema

from .database import PostgresDatabase
from .pool import Connection

T = TypeVar("T")

# FOR SHARE makes a takeover wait for this write.
_APPEND = f"""
WITH allowed AS (SELECT 1 WHERE CAST(:holder AS text) IS NULL OR EXISTS ({HOLDS_LEASE} FOR SHARE)),
receipt AS (
    INSERT INTO agent_records SELECT :write, :filed_under, '{{}}' FROM allowed ON CONFLICT DO NOTHING RETURNING 1
),
tidied AS (DELETE FROM agent_records WHERE id = :settled),
upserted AS ({UPSERT_SESSION.replace(":condition", "EXISTS (TABLE receipt)")} RETURNING length),
added AS (
    INSERT INTO agent_messages SELECT :session, length - :count + number - 1, message
    FROM upserted, unnest(CAST(:messages AS text[])) WITH ORDINALITY AS given (message, number)
)
TABLE allowed UNION ALL SELECT 1 FROM agent_records WHERE id = :write
"""


class PostgresHistoryProvider(SQLHistoryProvider):
    """Keeps sessions in PostgreSQL, for any number of processes and machines.

    Args:
        dsn: A connection string, such as `postgresql://user:password@host/database`. Tables are made on first use.
        lease: After how many seconds without a sign of life a run's session may be taken over.
        max_connections: The size of the pool. A run uses a connection only while it loads or saves.
        timeout: For how many seconds a server that has gone away is waited for, as during a restart.
    """

    _database: PostgresDatabase

    def __init__(self, dsn: str, *, lease: float = 10, max_connections: int = 10, timeout: float = 15) -> None:
        schema = history_schema('TEXT COLLATE "C"')
        super().__init__(PostgresDatabase(dsn, schema, max_connections=max_connections, timeout=timeout), lease)
        self._dsn_hash = hash(dsn)
        self._settled = PerProcess[list[str]](list)  # Receipts of writes that were sent only once. They can go.

    @property
    def lock_scope(self) -> Hashable:
        return "postgres", self._dsn_hash

    async def _query(self, statement: str, values: Mapping[str, Any], read: Callable[[list[Any]], T]) -> T:
        return await self._database.run(lambda connection: read(_execute(connection, statement, values)))

    async def _change_lease(self, statement: str, values: Mapping[str, Any], *, patient: bool = True) -> bool:
        return bool(await self._database.run(lambda c: _execute(c, statement, values), patient=patient))

    async def _append(self, values: Mapping[str, Any], messages: Sequence[Message], *, patient: bool) -> bool:
        write, copies, settled = encode(["write", os.urandom(12).hex()]), 0, self._settled.get()
        receipts = {"write": write, "settled": None}
        with suppress(IndexError):
            receipts["settled"] = settled.pop()

        def append(connection: Connection) -> bool:
            nonlocal copies
            copies += 1
            # The receipt of a repeat outlasts the session, which the first copy would otherwise bring back.
            receipts["filed_under"] = values["session"] if copies == 1 else ""
            texts = [encode(message.to_dict()) for message in messages]
            return bool(_execute(connection, _APPEND, {**values, **receipts, "messages": texts}))

        is_saved = await self._database.run(append, patient=patient)
        if copies == 1:
            settled.append(write)
        return is_saved


def _execute(connection: Connection, statement: str, values: Mapping[str, Any]) -> list[Any]:
    cursor = connection.execute(_in_dialect(statement), values)
    return cursor.fetchall() if cursor.description else []


@cache
def _in_dialect(statement: str) -> str:
    # In binary, since psycopg escapes the text form of an array in Python.
    statement = statement.replace(":now", "date_part('epoch', clock_timestamp())").replace(":messages", "%(messages)b")
    return re.sub(r":(\w+)", r"%(\1)s", statement)
