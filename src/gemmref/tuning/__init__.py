"""Finds the fastest config that is right."""
