"""A SQLite file that several components and several processes share."""

from __future__ import annotations

import asyncio
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from .database import Database, Schema
from .patience import Patience
from .sqlite_connection import SQLiteConnection

T = TypeVar("T")
_BUSY_SECONDS = 30


class SQLiteDatabase(Database):
    """One connection reads and one writes, so that reading goes on while a write waits for the file's lock.

    Each has a thread of its own. A transaction that has begun ends there, even if its caller is cancelled.
    """

    def __init__(self, path: str | os.PathLike[str], schema: Schema) -> None:
        if not os.fspath(path):
            raise ValueError("The path of the SQLite file is empty.")
        self.path = ":memory:" if path == ":memory:" else str(Path(path).expanduser().resolve())
        super().__init__(f"The SQLite file {self.path}", schema)
        self._writer = SQLiteConnection(in_memory=self.path == ":memory:")
        self._reader = self._writer if self.path == ":memory:" else SQLiteConnection(in_memory=False)
        self._locked_out: dict[SQLiteConnection, float] = {}  # With when the lock's holder was last seen to work.
        self._log_changed = 0
        for connection in (self._reader, self._writer):
            weakref.finalize(self, connection.discard)

    async def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` on one snapshot of the file."""
        return await self._transact(self._reader, work, ["BEGIN"])

    async def write(self, work: Callable[[sqlite3.Connection], T], *, durable: bool = True, patient: bool = True) -> T:
        """Run `work` in one transaction.

        Args:
            durable: If False, a power cut may undo it.
            patient: If False, a writer that holds the lock and does nothing is waited for only briefly.
        """
        opening = [f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}", "BEGIN IMMEDIATE"]
        return await self._transact(self._writer, work, opening, patient=patient)

    async def aclose(self) -> None:
        for connection in (self._reader, self._writer):
            await asyncio.wrap_future(connection.thread.get().submit(connection.close))

    async def _transact(
        self, own: SQLiteConnection, work: Callable[[sqlite3.Connection], T], opening: list[str], patient: bool = True
    ) -> T:
        given_up = threading.Event()

        def transaction() -> T:
            while True:
                try:
                    with own.use(self._connect) as connection, connection:
                        for statement in opening:
                            connection.execute(statement)
                        self._locked_out.pop(own, None)
                        return work(connection)
                except sqlite3.OperationalError as error:
                    if not getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                        raise
                    self._watch_other_writer(own)
                    if given_up.wait(0.001):
                        raise

        try:
            return await Patience(_BUSY_SECONDS, patient=patient).outcome(
                own.thread.get().submit(transaction), lambda: self._locked_out.get(own, time.monotonic())
            )
        except TimeoutError as error:
            raise self._schema.error(
                f"{self.name} failed: database is locked, by a writer that does not go on. Its process may be "
                "stopped, or have left a transaction open. What was saved before is kept."
            ) from error
        except (sqlite3.Error, OSError, UnicodeEncodeError) as error:
            hint = " The disk may be full." if "I/O error" in str(error) else ""
            raise self._schema.error(f"{self.name} failed: {error}.{hint} What was saved before is kept.") from error
        finally:
            given_up.set()

    def _watch_other_writer(self, own: SQLiteConnection) -> None:
        """A long transaction keeps adding to the write-ahead log, which tells it from one that is frozen."""
        self._locked_out.setdefault(own, time.monotonic())
        with suppress(FileNotFoundError):
            if (changed := os.stat(f"{self.path}-wal").st_mtime_ns) != self._log_changed:
                self._log_changed, self._locked_out[own] = changed, time.monotonic()

    def _connect(self) -> sqlite3.Connection:
        Path(self.path).parent.mkdir(parents=True, exist_ok=True)
        # SQLite itself waits for a lock only briefly, since neither a fork nor a cancellation can end that wait.
        connection = sqlite3.connect(self.path, timeout=0.05, isolation_level=None, check_same_thread=False)
        try:
            has_formats = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'agent_formats'").fetchall()
            is_ready = has_formats and self._has_tables(connection)
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA foreign_keys = ON")
            if not is_ready:
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    self._create_tables(connection)
        except BaseException:
            connection.close()
            raise
        return connection
