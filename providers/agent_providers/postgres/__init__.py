"""PostgreSQL, for sessions and documents that many processes share."""

from .history import PostgresHistoryProvider

__all__ = ["PostgresHistoryProvider"]
