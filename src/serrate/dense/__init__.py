"""Operators on dense arrays."""
