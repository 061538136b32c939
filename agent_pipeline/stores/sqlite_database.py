"""A SQLite file that several components and several processes share."""

from __future__ import annotations

import asyncio
import os
import sqlite3
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from .batches import Job, Runner
from .database import Database, Schema
from .patience import Patience
from .sqlite_connection import SQLiteConnection

T = TypeVar("T")
Work: TypeAlias = Callable[[sqlite3.Connection], T]
_BUSY_SECONDS = 30


class SQLiteDatabase(Database):
    """One connection reads and one writes, so that reading goes on while a write waits for the file's lock.

    Each has a thread of its own. A transaction that has begun ends there, even if its caller is cancelled. Work that
    waits at the same time shares one transaction, and runs again alone if another's part of it fails.
    """

    def __init__(self, path: str | os.PathLike[str], schema: Schema) -> None:
        if not os.fspath(path):
            raise ValueError("The path of the SQLite file is empty.")
        self.path = ":memory:" if path == ":memory:" else str(Path(path).expanduser().resolve())
        super().__init__(f"The SQLite file {self.path}", schema)
        self._writer = SQLiteConnection(in_memory=self.path == ":memory:")
        self._reader = self._writer if self.path == ":memory:" else SQLiteConnection(in_memory=False)
        for connection in (self._reader, self._writer):
            weakref.finalize(self, connection.discard)

    async def read(self, work: Work[T]) -> T:
        """Run `work` on one snapshot of the file."""
        return await self._outcome(self._reader, self._read_all, work)

    async def write(self, work: Work[T], *, durable: bool = True, patient: bool = True) -> T:
        """Run `work` in one transaction.

        Args:
            durable: If False, a power cut may undo it.
            patient: If False, a writer that holds the lock and does nothing is waited for only briefly.
        """
        return await self._outcome(self._writer, self._write_and_sync if durable else self._write_all, work, patient)

    async def aclose(self) -> None:
        for connection in (self._reader, self._writer):
            await connection.batches.get().call(connection.close)

    def _read_all(self, jobs: list[Job[Work[Any]]]) -> list[Any]:
        return self._transact(self._reader, None, jobs)

    def _write_all(self, jobs: list[Job[Work[Any]]]) -> list[Any]:
        return self._transact(self._writer, "NORMAL", jobs)

    def _write_and_sync(self, jobs: list[Job[Work[Any]]]) -> list[Any]:
        return self._transact(self._writer, "FULL", jobs)

    def _transact(self, own: SQLiteConnection, syncing: str | None, jobs: list[Job[Work[Any]]]) -> list[Any]:
        """Waits for the file's lock for as long as any of the callers does."""

        def work(connection: sqlite3.Connection) -> list[Any]:
            return [job.item(connection) if job.is_wanted else None for job in jobs]

        while True:
            try:
                return own.transact(self._connect, work, syncing)
            except sqlite3.OperationalError as error:
                if not getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                    raise
                own.note_lockout(self._log_changed())
            time.sleep(0.001)
            if not any(job.is_wanted for job in jobs):
                return [None] * len(jobs)

    async def _outcome(self, own: SQLiteConnection, run: Runner[Work[Any]], work: Work[T], patient: bool = True) -> T:
        outcome: asyncio.Future[T] = own.batches.get().add(run, work)
        try:
            return await Patience(own, _BUSY_SECONDS, patient=patient).outcome(outcome)
        except TimeoutError as error:
            raise self._schema.error(
                f"{self.name} failed: database is locked, by a writer that does not go on. Its process may be "
                "stopped, or have left a transaction open. What was saved before is kept."
            ) from error
        except (sqlite3.Error, OSError, UnicodeEncodeError) as error:
            hint = " The disk may be full." if "I/O error" in str(error) else ""
            raise self._schema.error(f"{self.name} failed: {error}.{hint} What was saved before is kept.") from error

    def _log_changed(self) -> int | None:
        with suppress(FileNotFoundError):
            return os.stat(f"{self.path}-wal").st_mtime_ns
        return None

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
