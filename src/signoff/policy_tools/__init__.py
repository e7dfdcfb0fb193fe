"""Try a policy with no gate running: test it, replay the past under it, and suggest changes."""
