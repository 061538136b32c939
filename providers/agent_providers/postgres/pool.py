"""One process's connections to PostgreSQL, and the threads that use them."""

from __future__ import annotations

import os
import socket
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeAlias, TypeVar

from agent_pipeline.kit import at_fork, needs_extra
from agent_pipeline.stores import Batches

with needs_extra("postgres"):
    import psycopg

T = TypeVar("T")
Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]
_opened: set[weakref.ref[Connection]] = set()


class Attempt:
    """One try at some work, which another thread can break off."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._connection: Connection | None = None
        self._is_broken_off = False

    @contextmanager
    def using(self, connection: Connection) -> Iterator[None]:
        with self._guard:
            if self._is_broken_off:
                raise CancelledError
            self._connection = connection
        try:
            yield
        finally:
            with self._guard:
                self._connection = None

    def break_off(self) -> None:
        """Shut the socket down, which frees a thread that waits for an answer, and ends its transaction."""
        with self._guard, suppress(psycopg.Error, OSError):
            self._is_broken_off = True
            if self._connection:
                with socket.socket(fileno=socket.dup(self._connection.fileno())) as copy:
                    copy.shutdown(socket.SHUT_RDWR)


class Pool:
    """Each thread uses one connection at a time, so the threads bound the connections.

    Attributes:
        last_answer: When the server last answered, by `time.monotonic`.
    """

    def __init__(self, size: int, settings: dict[str, Any]) -> None:
        self.last_answer = 0.0
        self.batches = Batches(size)
        self._settings = settings
        self._idle: list[Connection] = []
        self._probing = threading.Lock()

    def probe(self, timeout: float) -> None:
        """Find out, on one more connection, whether a server that is silent is merely busy with a long query."""
        if self._probing.acquire(blocking=False):
            threading.Thread(target=self._probe, args=[timeout], name="agent-pipeline-probe", daemon=True).start()

    def close_idle(self) -> None:
        while connection := self._take():
            connection.close()

    def run(self, work: Callable[[Connection], T], attempts: Iterable[Attempt]) -> T:
        """Call this on one of the pool's threads. Any of the `attempts` can break the work off."""
        connection = self._take() or self._connect()
        try:
            with ExitStack() as stack:
                for attempt in attempts:
                    stack.enter_context(attempt.using(connection))
                result = work(connection)
            self.last_answer = time.monotonic()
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

    def _probe(self, timeout: float) -> None:
        attempt = Attempt()
        limit = threading.Timer(timeout, attempt.break_off)
        try:
            limit.start()
            with suppress(psycopg.Error, CancelledError), self._connect() as connection, attempt.using(connection):
                connection.execute("SELECT 1")  # A pooler accepts connections even while its server is away.
                self.last_answer = time.monotonic()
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
