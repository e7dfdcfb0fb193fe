"""All the I/O of the workflows."""
