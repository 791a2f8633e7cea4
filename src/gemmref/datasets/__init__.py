"""Readers for shape and config files."""
