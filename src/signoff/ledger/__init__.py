"""The lasting record, in SQLite or PostgreSQL. It arbitrates every change and serves every read."""
