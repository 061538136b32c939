"""What SQLite and PostgreSQL have in common: a few connections that are used off the event loop, from any loop."""

from __future__ import annotations

import asyncio
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from agent_pipeline import AgentError


class Connection(Protocol):
    def execute(self, statement: Any, /) -> Any: ...
    def close(self) -> None: ...


C = TypeVar("C", bound=Connection)
T = TypeVar("T")


@dataclass(frozen=True)
class Schema:
    """The tables of one component. Each has a format version of its own, so that several can share a database.

    Attributes:
        statements: Run once per database, in one transaction.
        error: What a failure of the database is raised as.
    """

    component: str
    version: int
    statements: Sequence[str]
    error: type[AgentError] = AgentError


class Database(ABC, Generic[C]):
    """Connects on first use. It needs no closing, and can be used again after `aclose`."""

    def __init__(self, name: str, schema: Schema, connections: int) -> None:
        self.name = name
        self._schema = schema
        self._size = connections
        self._by_process: dict[int, _Pool[C]] = {}  # A forked child can use neither its parent's threads nor sockets.
        weakref.finalize(self, _close_idle, self._by_process)

    @abstractmethod
    def _connect(self) -> C:
        """A new connection, to a database that has the tables."""

    async def aclose(self) -> None:
        """Close the connections that are not in use."""
        if pool := self._by_process.get(os.getpid()):
            await asyncio.wrap_future(pool.threads.submit(_close_idle, self._by_process))

    async def _in_thread(self, work: Callable[[C], T], keeps: Callable[[C], bool] = bool) -> T:
        """Run `work` with a connection of its own, which goes back to the pool if `keeps` says so."""
        pool = self._by_process.get(os.getpid()) or self._by_process.setdefault(os.getpid(), _Pool(self._size))

        def call() -> T:
            connection = pool.take() or self._connect()
            try:
                return work(connection)
            finally:
                if keeps(connection):
                    pool.idle.append(connection)
                else:  # What broke one has most likely broken all.
                    connection.close()
                    _close_idle(self._by_process)

        return await asyncio.wrap_future(pool.threads.submit(call))

    def _has_tables(self, connection: C) -> bool:
        """Whether the component is there, given that the table of formats is. A newer format is refused."""
        schema = self._schema
        versions = dict(connection.execute("SELECT component, version FROM agent_formats").fetchall())
        if versions.get(schema.component, 0) > schema.version:
            raise schema.error(
                f"{self.name} holds {schema.component} in format {versions[schema.component]}, and this release reads "
                f"up to format {schema.version}. Upgrade agent-pipeline-framework. Nothing was changed."
            )
        return schema.component in versions

    def _create_tables(self, connection: C) -> None:
        """Call this in a transaction that shuts out other processes which do the same."""
        schema = self._schema
        connection.execute("CREATE TABLE IF NOT EXISTS agent_formats (component TEXT PRIMARY KEY, version INTEGER)")
        if not self._has_tables(connection):
            for statement in schema.statements:
                connection.execute(statement)
            connection.execute(f"INSERT INTO agent_formats VALUES ('{schema.component}', {schema.version})")


class _Pool(Generic[C]):
    """Each thread uses one connection at a time, so the threads bound the connections."""

    def __init__(self, size: int) -> None:
        self.threads = ThreadPoolExecutor(size, "agent-pipeline-database")
        self.idle: list[C] = []

    def take(self) -> C | None:
        with suppress(IndexError):
            return self.idle.pop()
        return None


def _close_idle(by_process: dict[int, _Pool[C]]) -> None:
    pool = by_process.get(os.getpid())
    while pool and (connection := pool.take()):
        connection.close()
