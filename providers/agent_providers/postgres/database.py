"""A PostgreSQL database that several components and many processes share."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from agent_pipeline.kit import needs_extra
from agent_pipeline.stores import Database, Schema

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

T = TypeVar("T")
Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]
_CREATION_LOCK = int.from_bytes(b"agentddl")


class PostgresDatabase(Database[Connection]):
    """A pool of connections in autocommit mode.

    Args:
        timeout: For how many seconds a server that has gone away is waited for. One never reached fails at once.
    """

    def __init__(self, dsn: str, schema: Schema, *, max_connections: int = 10, timeout: float = 15) -> None:
        if max_connections < 1 or timeout <= 0:
            raise ValueError("max_connections= and timeout= must be above 0.")
        # Left to the system, a network that drops packets would be noticed after a quarter of an hour or more.
        seconds = math.ceil(timeout)
        limits = {"connect_timeout": seconds, "tcp_user_timeout": seconds * 1000, "keepalives_idle": seconds}
        self._settings: dict[str, Any] = limits | _parse(dsn) | {"client_encoding": "utf8"}
        self._timeout = timeout
        self._is_ready = False
        place = "/".join(str(self._settings[key]) for key in ("host", "port", "dbname") if key in self._settings)
        super().__init__(f"PostgreSQL ({place or 'the default database'})", schema, max_connections)

    async def run(self, work: Callable[[Connection], T], *, patient: bool = True) -> T:
        """Run `work`, and again if the connection is lost, so it must be safe to repeat even after its commit.

        Unless it is `patient`, it does not wait for a server that has gone away.
        """
        give_up, pause = None, 0.0
        while True:
            try:
                return await self._in_thread(work, keeps=lambda connection: not connection.closed)
            except (psycopg.Error, UnicodeEncodeError) as error:
                give_up = give_up or time.monotonic() + (self._timeout if patient else 0.1)
                if not (self._is_ready and _is_lost_connection(error) and time.monotonic() < give_up):
                    # Not chained, since the driver's error holds the connection with its password.
                    raise self._schema.error(f"{self.name} failed: {_reason(error)}") from None
            await asyncio.sleep(pause)
            pause = min(pause * 2 + 0.05, 0.5)

    def _connect(self) -> Connection:
        connection = psycopg.connect(**self._settings, autocommit=True)
        try:
            if not self._is_ready:
                self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        self._is_ready = True
        return connection

    def _prepare(self, connection: Connection) -> None:
        # Looking first lets a role without the right to create tables use those that exist.
        has_formats = connection.execute("SELECT 1 WHERE to_regclass('agent_formats') IS NOT NULL").fetchone()
        if not (has_formats and self._has_tables(connection)):
            with connection.transaction():
                connection.execute("SELECT pg_advisory_xact_lock(%s)", [_CREATION_LOCK])
                self._create_tables(connection)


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


def _is_lost_connection(error: Exception) -> bool:
    """An error of the client has no SQLSTATE. Class 08 is a failed connection, and 57P a server that shuts down."""
    return isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(("08", "57P"))


def _reason(error: Exception) -> str:
    """Without the server's details, which may quote a row."""
    diagnosis = getattr(error, "diag", None)
    reason = " ".join(str((diagnosis and diagnosis.message_primary) or error).split())
    return f"{reason.rstrip('.?')}. What was saved before is kept."
