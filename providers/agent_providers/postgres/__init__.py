"""PostgreSQL, for sessions and documents that many processes share."""

from .history import PostgresHistoryProvider
from .index import PostgresIndex

__all__ = ["PostgresHistoryProvider", "PostgresIndex"]
