"""History in PostgreSQL.

Every write is one statement, so a client that stalls never holds a row that the next holder of its session needs.
Runs that claim, load, save or release their sessions at the same moment share that statement.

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
from functools import cache, partial
from typing import Any, TypeVar

from agent_pipeline import Message
from agent_pipeline.kit import PerProcess
from agent_pipeline.stores import SQLHistoryProvider, history_schema

from .database import PostgresDatabase
from .history_statements import APPEND, LEASE_CHANGES, LOAD
from .pool import Connection

T = TypeVar("T")


@dataclass
class _Write:
    """`id` names its receipt, and `settled` an earlier receipt that is no longer needed."""

    id: str
    values: Mapping[str, Any]
    texts: Callable[[], list[str]]
    settled: str | None = None
    copies_sent: int = 0

    def as_json(self) -> dict[str, Any]:
        # A repeat's receipt is not deleted with its session, or a late first copy would bring that session back.
        filed_under = "" if self.copies_sent else self.values["session"]
        texts = self.texts()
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

    async def _load(self, session: str, read: Callable[[list[Any]], T]) -> T:
        loaded: T = await self._database.run_together(_load_all, (session, read))
        return loaded

    async def _change_lease(self, change: str, values: Mapping[str, Any], *, patient: bool = True) -> bool:
        return await self._database.run_together(_CHANGE_ALL[change], values, patient=patient)

    async def _append(self, values: Mapping[str, Any], messages: Sequence[Message], *, patient: bool) -> bool:
        texts = partial(self._as_rows, values["session"], messages)
        write, settled = _Write(f'["write","{os.urandom(12).hex()}"]', values, texts), self._settled.get()
        with suppress(IndexError):
            write.settled = settled.pop()
        is_saved = await self._database.run_together(_append_all, write, patient=patient)
        if write.copies_sent == 1:
            settled.append(write.id)
        return is_saved


def _append_all(connection: Connection, writes: list[_Write]) -> list[bool]:
    if len({write.values["session"] for write in writes}) < len(writes):  # A statement may change a row only once.
        return [_append_all(connection, [write])[0] for write in writes]
    given = [write.as_json() for write in writes]
    for write in writes:
        write.copies_sent += 1
    saved = {write_id for (write_id,) in _execute_for(connection, APPEND, given)}
    return [write.id in saved for write in writes]


def _load_all(connection: Connection, loads: list[tuple[str, Callable[[list[Any]], Any]]]) -> list[Any]:
    rows: dict[str, list[Any]] = {session: [] for session, _ in loads}
    for row in _execute_for(connection, LOAD, list(rows)):
        rows[row[0]].append(row[1:])
    return [read(sorted(rows[session])) for session, read in loads]


def _change_all(statement: str, connection: Connection, leases: list[Mapping[str, Any]]) -> list[bool]:
    changed = {session for (session,) in _execute_for(connection, statement, leases)}
    return [lease["session"] in changed for lease in leases]


_CHANGE_ALL = {change: partial(_change_all, statement) for change, statement in LEASE_CHANGES.items()}


def _execute_for(connection: Connection, statement: str, given: Sequence[object]) -> list[Any]:
    return _execute(connection, statement, {"given": json.dumps(given, ensure_ascii=False)})


def _execute(connection: Connection, statement: str, values: Mapping[str, Any]) -> list[Any]:
    cursor = connection.execute(_in_dialect(statement), values)
    return cursor.fetchall() if cursor.description else []


@cache
def _in_dialect(statement: str) -> str:
    return re.sub(r":(\w+)", r"%(\1)s", statement.replace(":now", "date_part('epoch', clock_timestamp())"))
