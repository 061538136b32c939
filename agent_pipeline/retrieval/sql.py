"""What an index on a SQL database is built from. The SQLite and PostgreSQL indexes use these."""

from .sql_index import SQLIndex
from .tables import Filter, Rows, Tables, passing, schema

__all__ = ["Filter", "Rows", "SQLIndex", "Tables", "passing", "schema"]
