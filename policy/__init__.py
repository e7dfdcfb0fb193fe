"""Rules and who may approve. Pure: no I/O and no clock."""
