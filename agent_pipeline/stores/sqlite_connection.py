"""A connection to a SQLite file that is never open during a fork.

SQLite keeps in memory which of a file's locks its process holds. A child inherits that memory but not the locks, so
even its own new connections would go on without them, lose writes and corrupt the file. See section 2 of
https://sqlite.org/howtocorrupt.html. So a fork waits for the transactions under way, and closes all connections.
"""

from __future__ import annotations

import sqlite3
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from agent_pipeline.kit import PerProcess, at_fork, this_process

from .batches import Batches

T = TypeVar("T")
_in_use: set[SQLiteConnection] = set()
_forking = threading.Lock()
_paused: list[SQLiteConnection] = []


class SQLiteConnection:
    """Opened on first use, and again after `close` or a fork.

    Attributes:
        batches: The queue of the thread on which to use it.
    """

    def __init__(self, *, in_memory: bool) -> None:
        self.batches = PerProcess(lambda: Batches(1))
        self._in_memory = in_memory
        self._guard = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._opened_by = this_process()
        self._syncing: str | None = None
        self._holder_seen: float | None = None  # While it is locked out: when the lock's holder last worked.
        self._log_changed: int | None = None

    def transact(
        self, connect: Callable[[], sqlite3.Connection], work: Callable[[sqlite3.Connection], T], syncing: str | None
    ) -> T:
        """Run `work` in a transaction, within which no fork happens.

        Args:
            syncing: For a transaction that writes, its value of `PRAGMA synchronous`.
        """
        with _forking:
            _in_use.add(self)
        if self._connection is None or self._opened_by != this_process():
            _refuse_inherited_files()
        with self._guard:
            if self._connection is None:
                self._connection, self._opened_by, self._syncing = connect(), this_process(), None
            with self._connection as connection:
                if syncing and syncing != self._syncing:
                    connection.execute(f"PRAGMA synchronous = {syncing}")
                    self._syncing = syncing
                connection.execute("BEGIN IMMEDIATE" if syncing else "BEGIN")
                self._holder_seen = None
                return work(connection)

    def note_lockout(self, log_changed: int | None) -> None:
        """Another process has the file's lock. If it keeps changing the write-ahead log, it is busy and not frozen."""
        if self._holder_seen is None or log_changed not in (None, self._log_changed):
            self._holder_seen, self._log_changed = time.monotonic(), log_changed

    def last_sign(self) -> float:
        return self._holder_seen or time.monotonic()

    def ask_for_sign(self) -> None:
        """The thread that is locked out looks for one by itself."""

    def close(self) -> None:
        with self._guard:
            self._close()

    def discard(self) -> None:
        """For the garbage collector, which may run anywhere and so must not wait for a lock."""
        if self._guard.acquire(blocking=False):  # Otherwise a fork or `close` is closing it.
            try:
                self._close()
            finally:
                self._guard.release()
        if not self._is_inherited():
            _in_use.discard(self)

    def _is_inherited(self) -> bool:
        return self._connection is not None and not self._in_memory and self._opened_by != this_process()

    def _close(self) -> None:
        if self._connection and not self._is_inherited():
            self._connection.close()
            self._connection = None


def _refuse_inherited_files() -> None:
    if any(connection._is_inherited() for connection in _in_use.copy()):
        raise OSError(
            "this process was forked, without Python's fork hooks, while its parent had a SQLite store open. "
            "To go on could corrupt the file. Start uWSGI with --lazy-apps, or call aclose() before the fork"
        )


def _pause_all() -> None:
    _forking.acquire()
    for connection in _in_use.copy():
        connection._guard.acquire()
        _paused.append(connection)
        if not connection._in_memory:  # That has no locks, and the child may well need its copy.
            connection._close()


def _resume_all() -> None:
    while _paused:
        _paused.pop()._guard.release()
    _forking.release()


at_fork(before=_pause_all, after_in_parent=_resume_all, after_in_child=_resume_all)
