"""Which cases a subject must pass."""
