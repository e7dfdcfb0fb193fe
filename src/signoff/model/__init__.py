"""The types that every other part shares. They do no I/O and read no clock."""
