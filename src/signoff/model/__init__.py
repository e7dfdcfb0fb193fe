"""The words that every other part shares. Pure: no I/O and no clock."""
