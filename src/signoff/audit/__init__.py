"""What an auditor takes away from the ledger: checkpoints, exports and receipts; and what to erase."""
