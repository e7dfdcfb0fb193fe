"""Rules as plain functions: no gate, and no I/O beyond temporary files."""
