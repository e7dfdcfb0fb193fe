"""The config and policy files: reading them, and following edits."""
