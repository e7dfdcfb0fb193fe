"""Every use case, once, for all doors and activities. docs/architecture.md says what each module does."""
