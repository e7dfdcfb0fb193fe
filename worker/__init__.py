"""The composition root: connections, processes, metrics, logs and shutdown."""
