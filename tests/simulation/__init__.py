"""A deterministic simulation of the whole gate in one process. See docs/simulation.md."""
