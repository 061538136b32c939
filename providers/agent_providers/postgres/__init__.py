"""PostgreSQL, for sessions and documents that many processes share."""
