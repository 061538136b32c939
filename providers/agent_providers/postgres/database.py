"""A PostgreSQL database that several components and many processes share."""

from __future__ import annotations

import asyncio
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from agent_pipeline.kit import PerProcess, needs_extra
from agent_pipeline.stores import Database, Job, Patience, Schema

from .pool import Attempt, Connection, Pool

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

T = TypeVar("T")
Item = TypeVar("Item")
_CREATION_LOCK = int.from_bytes(b"agentddl")
# Failed connections, a server that shuts down or is read-only during a failover, a transaction that it ended for being
# idle, and a race with another writer that was lost: a serialization failure, a deadlock, a key that is taken.
_PASSING_STATES = ("08", "57P", "25006", "25P03", "40001", "40P01", "23505")


class PostgresDatabase(Database):
    """A pool of connections in autocommit mode, which keep nothing between transactions and so work behind a pooler.

    Args:
        timeout: For how many seconds a server that has gone away is waited for. A server that was never reached
            is not waited for.
    """

    def __init__(self, dsn: str, schema: Schema, *, max_connections: int = 10, timeout: float = 15) -> None:
        if max_connections < 1 or timeout <= 0:
            raise ValueError("max_connections= and timeout= must be above 0.")
        # Left to the system, a network that drops packets would be noticed after a quarter of an hour or more.
        seconds = math.ceil(timeout)
        limits = {"connect_timeout": seconds, "tcp_user_timeout": seconds * 1000, "keepalives_idle": seconds}
        settings: dict[str, Any] = limits | _parse(dsn) | {"client_encoding": "utf8"}
        self._timeout = timeout
        self._is_ready = False
        self._pool = PerProcess(partial(Pool, max_connections, settings, timeout))
        weakref.finalize(self, lambda pool: pool.get().close_idle(), self._pool)
        place = "/".join(str(settings[key]) for key in ("host", "port", "dbname") if key in settings)
        super().__init__(f"PostgreSQL ({place or 'the default database'})", schema)

    async def run(self, work: Callable[[Connection], T], *, patient: bool = True) -> T:
        """Run `work`, and again if the connection is lost, so it must be safe to repeat even after its commit.

        Unless it is `patient`, it does not wait for a server that has gone away.
        """
        return await self.run_together(lambda connection, _: [work(connection)], None, patient=patient)

    async def run_together(
        self, work: Callable[[Connection, list[Item]], Sequence[T]], item: Item, *, patient: bool = True
    ) -> T:
        """Like `run`, but `work` gets the items of all callers who wait with it, and gives a result for each."""
        pool, reason, cause = self._pool.get(), "The server does not answer", None
        runner: Any = _BatchWork(pool, self._prepare, work)
        patience = Patience(pool, self._timeout, patient=patient)
        try:
            while True:
                attempt = Attempt()
                outcome: asyncio.Future[T] = pool.batches.add(runner, (item, attempt))
                try:
                    return await patience.outcome(outcome)
                except (psycopg.Error, UnicodeEncodeError) as error:
                    reason = _reason(error)
                    if not (self._is_ready and _may_pass(error)):
                        break
                await patience.pause()
        except asyncio.CancelledError:
            # Most work is about to end by itself, and its connection is then kept.
            asyncio.get_running_loop().call_later(self._timeout, attempt.break_off)
            raise
        except TimeoutError:
            attempt.break_off()
            cause = TimeoutError("The server was waited for in vain.")
        # The driver's error is not chained, since it holds the connection with its password.
        raise self._schema.error(f"{self.name} failed: {reason}. What was saved before is kept.") from cause

    @contextmanager
    def writing(self, connection: Connection) -> Iterator[None]:
        """A transaction that the server ends if this process freezes within it, so that its locks are let go.

        That holds only between statements that are sent in one piece: without COPY, and with the values in their text.
        """
        with connection.transaction():
            connection.execute(
                "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; "
                f"SET LOCAL idle_in_transaction_session_timeout = '{math.ceil(self._timeout)}s'"
            )
            yield

    async def aclose(self) -> None:
        pool = self._pool.get()
        await pool.batches.call(pool.close_idle)

    def _prepare(self, connection: Connection) -> None:
        if self._is_ready:
            return
        # Looking first lets a role without the right to create tables use those that exist.
        has_formats = connection.execute("SELECT 1 WHERE to_regclass('agent_formats') IS NOT NULL").fetchone()
        if not (has_formats and self._has_tables(connection)):
            with self.writing(connection):
                connection.execute(f"SELECT pg_advisory_xact_lock({_CREATION_LOCK})")
                self._create_tables(connection)
        self._is_ready = True


class _BatchWork(NamedTuple):
    """Runs a batch on a connection. Those with the same `work` are equal, so their jobs form one batch."""

    pool: Pool
    prepare: Callable[[Connection], None]
    work: Callable[[Connection, list[Any]], Sequence[Any]]

    def __call__(self, jobs: list[Job[tuple[Any, Attempt]]]) -> Sequence[Any]:
        items, attempts = zip(*(job.item for job in jobs), strict=True)

        def prepared_work(connection: Connection) -> Sequence[Any]:
            self.prepare(connection)
            return self.work(connection, list(items))

        return self.pool.run(prepared_work, attempts)


def _parse(dsn: str) -> dict[str, Any]:
    """The driver's messages about a faulty DSN quote it. A stray @ or / puts some of the password in other fields."""
    try:
        settings = conninfo_to_dict(dsn)
        host, port, name = (str(settings.get(key, "")) for key in ("host", "port", "dbname"))
        if "@" not in host[1:] and port.strip("0123456789,") == "" and not ("@" in name and "://" in dsn):
            return settings
    except psycopg.ProgrammingError:
        pass
    raise ValueError(
        "The DSN is not valid. Write it as postgresql://user:password@host:5432/database, "
        "with characters such as @, / and % in the password percent-encoded."
    )


def _may_pass(error: Exception) -> bool:
    """Whether another attempt may succeed. An error of the client, such as a closed socket, has no SQLSTATE."""
    if state := getattr(error, "sqlstate", None):
        return bool(state.startswith(_PASSING_STATES))
    return isinstance(error, psycopg.OperationalError)


def _reason(error: Exception) -> str:
    """The error's message without the server's details, which may quote a row."""
    diagnosis = getattr(error, "diag", None)
    reason = " ".join(str((diagnosis and diagnosis.message_primary) or error).split())
    return reason.rstrip(".?")
