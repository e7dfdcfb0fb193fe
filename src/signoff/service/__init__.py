"""Every use case, once, for all doors and activities. docs/architecture.md follows one refund."""
