"""What a store on a SQL database is built from. The SQLite and PostgreSQL stores use these."""

from .database import Database, Schema
from .patience import Patience
from .sql_history import HOLDS_LEASE, UPSERT_SESSION, SQLHistoryProvider, StoreError, encode, history_schema
from .sqlite_database import SQLiteDatabase

__all__ = [
    "HOLDS_LEASE",
    "UPSERT_SESSION",
    "Database",
    "Patience",
    "SQLHistoryProvider",
    "SQLiteDatabase",
    "Schema",
    "StoreError",
    "encode",
    "history_schema",
]
