"""Where a client looks for the gate if it isn't told."""

DEFAULT_URL = "http://127.0.0.1:8400"
