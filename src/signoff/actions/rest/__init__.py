"""Actions that call an existing REST API, declared in the config."""
