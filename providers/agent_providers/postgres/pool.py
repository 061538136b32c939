"""One process's connections to PostgreSQL, and the threads that use them."""

from __future__ import annotations

import os
import socket
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias, TypeVar

from agent_pipeline.kit import PerProcess, at_fork, needs_extra
from agent_pipeline.stores import Batches

with needs_extra("postgres"):
    import psycopg

T = TypeVar("T")
Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]
_attempts_guard = PerProcess(threading.Lock)
_opened: set[weakref.ref[Connection]] = set()


class Attempt:
    """One try at some work, which another thread can break off."""

    connection: Connection | None = None
    is_broken_off = False

    def break_off(self) -> None:
        """Shut the socket down, which frees a thread that waits for an answer, and ends its transaction."""
        with _attempts_guard.get(), suppress(psycopg.Error, OSError):
            self.is_broken_off = True
            if self.connection:
                with socket.socket(fileno=socket.dup(self.connection.fileno())) as copy:
                    copy.shutdown(socket.SHUT_RDWR)


@contextmanager
def _using(connection: Connection, attempts: Sequence[Attempt]) -> Iterator[None]:
    with _attempts_guard.get():
        if any(attempt.is_broken_off for attempt in attempts):
            raise CancelledError
        for attempt in attempts:
            attempt.connection = connection
    try:
        yield
    finally:
        with _attempts_guard.get():
            for attempt in attempts:
                attempt.connection = None


class Pool:
    """Each thread uses one connection at a time, so the threads bound the connections."""

    def __init__(self, size: int, settings: dict[str, Any], timeout: float) -> None:
        self.batches = Batches(size)
        self._last_answer = 0.0
        self._settings = settings
        self._timeout = timeout
        self._idle: list[Connection] = []
        self._probing = threading.Lock()

    def last_sign(self) -> float:
        return self._last_answer

    def ask_for_sign(self) -> None:
        """Find out, on one more connection, whether a server that is silent is merely busy with a long query."""
        if self._probing.acquire(blocking=False):
            threading.Thread(target=self._probe, name="agent-pipeline-probe", daemon=True).start()

    def close_idle(self) -> None:
        while connection := self._take():
            connection.close()

    def run(self, work: Callable[[Connection], T], attempts: Sequence[Attempt]) -> T:
        """Call this on one of the pool's threads. Any of the `attempts` can break the work off."""
        connection = self._take() or self._connect()
        try:
            with _using(connection, attempts):
                result = work(connection)
            self._last_answer = time.monotonic()
            return result
        except psycopg.errors.ReadOnlySqlTransaction:  # After a failover, a new connection may reach the new primary.
            connection.close()
            raise
        finally:
            if connection.closed:  # What broke one has most likely broken all.
                connection.close()
                self.close_idle()
            else:
                self._idle.append(connection)

    def _probe(self) -> None:
        attempt = Attempt()
        limit = threading.Timer(self._timeout, attempt.break_off)
        try:
            limit.start()
            with suppress(psycopg.Error, CancelledError), self._connect() as connection, _using(connection, [attempt]):
                connection.execute("SELECT 1")  # A pooler accepts connections even while its server is away.
                self._last_answer = time.monotonic()
        finally:
            limit.cancel()
            self._probing.release()

    def _take(self) -> Connection | None:
        with suppress(IndexError):
            return self._idle.pop()
        return None

    def _connect(self) -> Connection:
        # Nothing is prepared. Behind a pooler, a statement's name may stand for another client's statement.
        connection = psycopg.connect(**self._settings, autocommit=True, prepare_threshold=None)
        _opened.add(weakref.ref(connection, _opened.discard))
        return connection


def _let_go_of_inherited_sockets() -> None:
    """While a child holds a copy of a socket, the server cannot see the parent die, and keeps its locks."""
    for reference in _opened.copy():
        with suppress(psycopg.Error), open(os.devnull) as nothing:
            if (connection := reference()) and not connection.closed:
                os.dup2(nothing.fileno(), connection.fileno(), inheritable=False)  # The driver still owns the number.
    _opened.clear()


at_fork(after_in_child=_let_go_of_inherited_sockets)
