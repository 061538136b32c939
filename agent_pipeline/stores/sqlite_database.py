"""A SQLite file that several components and several processes share."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .database import Database, Schema

T = TypeVar("T")
_BUSY_SECONDS = 30


class SQLiteDatabase(Database[sqlite3.Connection]):
    """One connection on a thread of its own. Work that has begun ends there, even if its caller is cancelled."""

    def __init__(self, path: str | os.PathLike[str], schema: Schema) -> None:
        if not os.fspath(path):
            raise ValueError("The path of the SQLite file is empty.")
        self.path = ":memory:" if path == ":memory:" else str(Path(path).expanduser().resolve())
        super().__init__(f"The SQLite file {self.path}", schema, connections=1)

    async def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` on one snapshot of the file."""
        return await self._transact(work, "BEGIN")

    async def write(self, work: Callable[[sqlite3.Connection], T], *, durable: bool = True) -> T:
        """Run `work` in one transaction. Unless it is `durable`, a power cut may undo it."""
        return await self._transact(work, f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}", "BEGIN IMMEDIATE")

    async def _transact(self, work: Callable[[sqlite3.Connection], T], *opening: str) -> T:
        def transaction(connection: sqlite3.Connection) -> T:
            with connection:
                for statement in opening:
                    connection.execute(statement)
                return work(connection)

        try:
            return await self._in_thread(transaction)
        except (sqlite3.Error, OSError, UnicodeEncodeError) as error:
            hint = " The disk may be full." if "I/O error" in str(error) else ""
            raise self._schema.error(f"{self.name} failed: {error}.{hint} What was saved before is kept.") from error

    def _connect(self) -> sqlite3.Connection:
        Path(self.path).parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self.path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            has_formats = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'agent_formats'").fetchone()
            is_ready = has_formats and self._has_tables(connection)
            _use_write_ahead_log(connection)
            connection.execute("PRAGMA foreign_keys = ON")
            if not is_ready:
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    self._create_tables(connection)
        except BaseException:
            connection.close()
            raise
        return connection


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """When two processes switch a new file at once, SQLite fails one of them without waiting."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
