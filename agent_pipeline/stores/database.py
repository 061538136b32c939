"""What SQLite and PostgreSQL have in common: tables that are made on first use, and the version of their format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from agent_pipeline import AgentError


class DatabaseConnection(Protocol):
    def execute(self, statement: Any, /) -> Any: ...


@dataclass(frozen=True)
class Schema:
    """The tables of one component. Each has a format version of its own, so that several can share a database.

    Attributes:
        statements: Run once per database, in one transaction.
        error: What a failure of the database is raised as. Its cause is a `TimeoutError` if it was waited for in vain.
    """

    component: str
    version: int
    statements: Sequence[str]
    error: type[AgentError] = AgentError


class Database(ABC):
    """Connects on first use, and works on threads of its own for any event loop, in a forked child too."""

    def __init__(self, name: str, schema: Schema) -> None:
        self.name = name
        self._schema = schema

    @abstractmethod
    async def aclose(self) -> None:
        """Close the connections that are not in use. This is optional, and the database can be used again."""

    def _has_tables(self, connection: DatabaseConnection) -> bool:
        """Whether the component is there, given that the table of formats is. A newer format is refused."""
        schema = self._schema
        versions = dict(connection.execute("SELECT component, version FROM agent_formats").fetchall())
        if versions.get(schema.component, 0) > schema.version:
            raise schema.error(
                f"{self.name} holds {schema.component} in format {versions[schema.component]}, and this release reads "
                f"up to format {schema.version}. Upgrade agent-pipeline-framework. Nothing was changed."
            )
        return schema.component in versions

    def _create_tables(self, connection: DatabaseConnection) -> None:
        """Call this in a transaction that shuts out other processes which do the same."""
        schema = self._schema
        connection.execute("CREATE TABLE IF NOT EXISTS agent_formats (component TEXT PRIMARY KEY, version INTEGER)")
        if not self._has_tables(connection):
            for statement in schema.statements:
                connection.execute(statement)
            connection.execute(f"INSERT INTO agent_formats VALUES ('{schema.component}', {schema.version})")
