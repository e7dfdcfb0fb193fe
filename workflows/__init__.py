"""Temporal workflows: signals and timers around the lifecycle, and nothing else."""
