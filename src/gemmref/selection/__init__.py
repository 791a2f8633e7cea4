"""Which strategy and config suit a problem: heuristics and tuned tables."""
