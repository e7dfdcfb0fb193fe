"""Make and check checkpoints, exports and receipts of the ledger, and choose what an erasure covers."""
