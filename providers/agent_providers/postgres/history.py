"""History in PostgreSQL.

Every write is one statement, so a client that stalls never holds a row that the next holder of its session needs.
The steps of runs that save at the same moment share that statement.

A write whose connection is lost is sent again. The first copy may have been stored, or may still arrive at any later
time. So each write leaves a receipt in `agent_records`, and a copy that finds it does nothing.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from agent_pipeline import Message
from agent_pipeline.kit import PerProcess
from agent_pipeline.stores import SQLHistoryProvider, encode, history_schema

from .database import PostgresDatabase
from .pool import Connection

T = TypeVar("T")

# FOR SHARE makes a takeover wait for this write.
_APPEND = """
WITH given AS (
    SELECT * FROM json_to_recordset(CAST(:writes AS json)) AS given (
        id text, filed_under text, settled text,
        session text, holder text, owner text, start integer, state text, messages text[]
    )
),
allowed AS (
    SELECT * FROM given g WHERE holder IS NULL
    OR EXISTS (SELECT FROM agent_leases l WHERE l.session = g.session AND l.holder = g.holder FOR SHARE)
),
receipts AS (INSERT INTO agent_records SELECT id, filed_under, '{}' FROM allowed ON CONFLICT DO NOTHING RETURNING id),
tidied AS (DELETE FROM agent_records WHERE id = ANY (ARRAY(SELECT settled FROM given))),
upserted AS (
    INSERT INTO agent_sessions AS s (id, owner, length, start, state, updated, last_write)
    SELECT session, owner, cardinality(messages), coalesce(start, 0), coalesce(state, '{}'), :now, id
    FROM allowed JOIN receipts USING (id) ORDER BY session
    ON CONFLICT (id) DO UPDATE SET
        owner = CASE WHEN s.length = 0 THEN excluded.owner ELSE s.owner END, length = s.length + excluded.length,
        (start, state) = (
            SELECT coalesce(g.start, s.start), coalesce(g.state, s.state) FROM given g WHERE session = s.id
        ),
        updated = excluded.updated, last_write = excluded.last_write
    RETURNING last_write AS id, length
),
added AS (
    INSERT INTO agent_messages SELECT session, length - cardinality(messages) + number - 1, message
    FROM upserted JOIN given USING (id), unnest(messages) WITH ORDINALITY AS listed (message, number)
)
SELECT id FROM allowed UNION ALL SELECT id FROM agent_records WHERE id = ANY (ARRAY(SELECT id FROM given))
"""


@dataclass
class _Write:
    """`id` names its receipt, and `settled` an earlier receipt that is no longer needed."""

    id: str
    values: Mapping[str, Any]
    messages: Sequence[Message]
    settled: str | None = None
    copies_sent: int = 0

    def as_json(self) -> dict[str, Any]:
        # The receipt of a repeat outlasts the session, which the first copy would otherwise bring back.
        filed_under = "" if self.copies_sent else self.values["session"]
        texts = [encode(message.to_dict()) for message in self.messages]
        return {**self.values, "id": self.id, "filed_under": filed_under, "settled": self.settled, "messages": texts}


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
        write, settled = _Write(f'["write","{os.urandom(12).hex()}"]', values, messages), self._settled.get()
        with suppress(IndexError):
            write.settled = settled.pop()
        is_saved = await self._database.run_together(_append_all, write, patient=patient)
        if write.copies_sent == 1:
            settled.append(write.id)
        return is_saved


def _append_all(connection: Connection, writes: list[_Write]) -> list[bool]:
    if len({write.values["session"] for write in writes}) < len(writes):  # A statement may change a row only once.
        return [_append_all(connection, [write])[0] for write in writes]
    text = json.dumps([write.as_json() for write in writes], ensure_ascii=False)
    for write in writes:
        write.copies_sent += 1
    saved = {write_id for (write_id,) in _execute(connection, _APPEND, {"writes": text})}
    return [write.id in saved for write in writes]


def _execute(connection: Connection, statement: str, values: Mapping[str, Any]) -> list[Any]:
    cursor = connection.execute(_in_dialect(statement), values)
    return cursor.fetchall() if cursor.description else []


@cache
def _in_dialect(statement: str) -> str:
    return re.sub(r":(\w+)", r"%(\1)s", statement.replace(":now", "date_part('epoch', clock_timestamp())"))
