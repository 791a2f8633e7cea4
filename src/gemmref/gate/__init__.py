"""Compares a run with a baseline."""
