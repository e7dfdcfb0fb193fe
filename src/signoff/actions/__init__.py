"""Actions and their hooks: in Python, over HTTP, or run by the requester."""
