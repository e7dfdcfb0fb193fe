"""The gate in the test's own process: `LocalGate`, the ledger, commands and the simulation. No Temporal."""
