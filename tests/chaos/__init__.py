"""The chaos run: load, faults, a calm phase, and a check of what became of it all. See docs/chaos.md."""
