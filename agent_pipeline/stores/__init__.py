"""What a store on a SQL database is built from. The SQLite and PostgreSQL stores use these."""

from .batches import Batches, Job
from .database import Database, Schema
from .leases import StoreError
from .patience import Patience
from .rows import encode
from .sql_history import SQLHistoryProvider, history_schema
from .sqlite_database import SQLiteDatabase

__all__ = [
    "Batches",
    "Database",
    "Job",
    "Patience",
    "SQLHistoryProvider",
    "SQLiteDatabase",
    "Schema",
    "StoreError",
    "encode",
    "history_schema",
]
