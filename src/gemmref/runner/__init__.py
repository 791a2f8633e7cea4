"""What runs in the parent of the device processes: starting them, locks, diagnosis, and a whole check."""
