"""History in a SQL database: all that SQLite and PostgreSQL have in common.

A run holds a lease on its session and renews it. Each of its writes checks, in the same transaction, that the lease
is still its own, so one that has stalled cannot write once another has taken over.
"""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from datetime import timedelta
from typing import Any, TypeVar

from agent_pipeline import HistoryProvider, Message, StoredSession
from agent_pipeline.kit import (
    FORMAT,
    OWNER,
    Closing,
    PerProcess,
    conversation_in,
    take_turn,
)

from .database import Database, Schema
from .leases import Leases, StoreError
from .recent import RecentMessages
from .rows import decode, encode

T = TypeVar("T")
_TABLES = """
CREATE TABLE agent_sessions (
    id {name} PRIMARY KEY, owner TEXT, length INTEGER NOT NULL, start INTEGER NOT NULL, state TEXT NOT NULL,
    updated DOUBLE PRECISION NOT NULL, last_write TEXT
);
CREATE INDEX agent_sessions_owner ON agent_sessions (owner, id);
CREATE TABLE agent_messages (
    session {name} NOT NULL REFERENCES agent_sessions ON DELETE CASCADE, position INTEGER NOT NULL,
    message TEXT NOT NULL, PRIMARY KEY (session, position)
);
CREATE TABLE agent_leases (session {name} PRIMARY KEY, holder TEXT NOT NULL, expires DOUBLE PRECISION NOT NULL);
CREATE TABLE agent_records (id {name} PRIMARY KEY, session {name} NOT NULL, record TEXT NOT NULL);
CREATE INDEX agent_records_session ON agent_records (session)
"""

_NO_CHANGES = dict.fromkeys(("owner", "start", "state"))
HOLDS_LEASE = "SELECT 1 FROM agent_leases WHERE session = :session AND holder = :holder"
_ADD_RECORD = """
INSERT INTO agent_records AS r VALUES (:id, :session, :record)
ON CONFLICT (id) DO UPDATE SET record = r.record RETURNING record
"""
_REPLACE_RECORD = f"UPDATE agent_records SET record = :record WHERE id = :id AND EXISTS ({HOLDS_LEASE}) RETURNING 1"


def history_schema(name_type: str) -> Schema:
    """`name_type` is the type of a text column that sorts by code point."""
    return Schema("history", FORMAT, _TABLES.format(name=name_type).split(";"), StoreError)


class SQLHistoryProvider(HistoryProvider, Closing):
    """Statements have `:name` parameters. `:now` is the database's clock, in seconds since 1970."""

    def __init__(self, database: Database, lease: float) -> None:
        self._database = database
        self._leases = Leases(lease)
        self._recent = PerProcess(RecentMessages)

    @abstractmethod
    async def _query(self, statement: str, values: Mapping[str, Any], read: Callable[[list[Any]], T]) -> T:
        """Run one statement, and `read` its rows off the event loop."""

    @abstractmethod
    async def _load(self, session: str, read: Callable[[list[Any]], T]) -> T:
        """`read` the row `(-1, state, owner)` and then `(position, message, None)` from `start` on, of one snapshot."""

    @abstractmethod
    async def _change_lease(self, change: str, values: Mapping[str, Any], *, patient: bool = True) -> bool:
        """`"claim"`, `"renew"` or `"release"` the lease of `holder`, and tell whether that was done.

        A claim takes over from the holder `gone`, and from the holder `stalled` if that one's lease has expired.
        A `patient` change waits for a server that is away.
        """

    @abstractmethod
    async def _append(self, values: Mapping[str, Any], messages: Sequence[Message], *, patient: bool) -> bool:
        """Upsert the session and add the messages, exactly once, unless there is a `holder` who has lost the lease."""

    async def get_messages(self, session: str) -> Sequence[Message]:
        return conversation_in(await self.rows_from(session, 0))

    async def save_messages(self, session: str, messages: Sequence[Message]) -> None:
        if messages:
            await self._write(session, messages, owner=messages[0].metadata.get(OWNER))

    async def get_session(self, session: str) -> StoredSession:
        def read(rows: list[Any]) -> StoredSession:
            (_, state, owner), *messages = rows or [(-1, "{}", None)]
            decoded = self._recent.get().decode(session, messages)
            return StoredSession(decoded, owner, json.loads(state))

        return await self._load(session, read)

    async def rows_from(self, session: str, position: int) -> list[Message]:
        """A session's messages and records as they are stored, without the first `position` of them."""
        statement = "SELECT message FROM agent_messages WHERE session = :session AND position >= :n ORDER BY position"
        values = {"session": session, "n": position}
        return await self._query(statement, values, lambda rows: [decode(text) for (text,) in rows])

    async def save_state(self, session: str, state: Mapping[str, Any]) -> None:
        await self._write(session, (), state=encode(state), start=state.get("start", 0))

    async def list_sessions(
        self, *, user: str | None = None, idle_for: timedelta | None = None, after: str = "", limit: int | None = None
    ) -> list[str]:
        statement = "SELECT id FROM agent_sessions WHERE id > :after"
        statement += "" if user is None else " AND owner = :user"
        statement += "" if idle_for is None else " AND updated <= :now - :idle"
        statement += " ORDER BY id" + ("" if limit is None or limit < 0 else " LIMIT :limit")
        values = {"user": user, "idle": (idle_for or timedelta()).total_seconds(), "after": after, "limit": limit}
        return await self._query(statement, values, lambda rows: [session for (session,) in rows])

    async def delete_session(self, session: str) -> None:
        async with self.hold_lock(session):
            # A deletion that reaches the server late must not hit a new session of the same name.
            values = {"session": session, "holder": self._leases.holder(session)}
            allowed = f"EXISTS ({HOLDS_LEASE})" if values["holder"] else "TRUE"
            await self._query(f"DELETE FROM agent_records WHERE session = :session AND {allowed}", values, list)
            await self._query(f"DELETE FROM agent_sessions WHERE id = :session AND {allowed}", values, list)
            self._recent.get().forget(session)
            if not await self._query(f"SELECT 1 WHERE {allowed}", values, bool):
                raise StoreError(f"Another run took over session {session!r} while it was being deleted.")

    async def add_record(self, session: str, key: Sequence[str], record: Mapping[str, Any]) -> dict[str, Any]:
        """Keep JSON values beside a session, until it is deleted. The first under a key stays, and is returned.

        A key is unique in the whole store, so a record is found without its session.
        """
        values = {"id": encode(key), "session": session, "record": encode(record)}
        return await self._query(_ADD_RECORD, values, lambda rows: dict(json.loads(rows[0][0])))

    async def get_record(self, key: Sequence[str]) -> dict[str, Any] | None:
        """The record under a key, if there is one."""
        statement = "SELECT record FROM agent_records WHERE id = :id"
        return await self._query(statement, {"id": encode(key)}, lambda rows: json.loads(rows[0][0]) if rows else None)

    async def replace_record(self, session: str, key: Sequence[str], record: Mapping[str, Any]) -> None:
        """Change a record that was added. The caller must hold the session, as it must to save a step."""
        values = {
            "id": encode(key),
            "session": session,
            "holder": self._leases.holder(session),
            "record": encode(record),
        }
        if not await self._query(_REPLACE_RECORD, values, bool):
            raise StoreError(f"Another worker took over session {session!r}, or the record was never added.")

    async def aclose(self) -> None:
        """Close the connections. Nothing is lost if this is never called, and the store can be used again."""
        await self._database.aclose()

    @asynccontextmanager
    async def lock(self, session: str) -> AsyncIterator[None]:
        """Runs of this process queue in memory, and only the first of them asks the database."""
        async with take_turn((self.lock_scope, session)), self._leases.hold(session, self._change_lease, self._query):
            yield

    def _as_rows(self, session: str, messages: Sequence[Message]) -> list[str]:
        """The texts for `_append` to store."""
        texts, recent = [encode(message.to_dict()) for message in messages], self._recent.get()
        for text, message in zip(texts, messages, strict=True):
            recent.note_saved(session, text, message)
        return texts

    async def _write(self, session: str, messages: Sequence[Message], **changes: Any) -> None:
        lease = self._leases.on(session)
        values = {
            "session": session,
            "holder": lease and lease.holder,
            "count": len(messages),
            **_NO_CHANGES,
            **changes,
        }
        with lease or nullcontext():
            is_saved = await self._append(values, messages, patient=not (lease and lease.outage))
        if not is_saved:
            raise StoreError(
                f"Another run took over session {session!r} after this one had stalled for more than its lease of "
                f"{self._leases.seconds:g} s. This step was not saved."
            )
