"""Temporal's activities: thin adapters that call `service`, and tell Temporal when to try again."""
