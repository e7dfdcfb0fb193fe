"""Signoff's real processes, on a real Temporal server, with SQLite and PostgreSQL."""
