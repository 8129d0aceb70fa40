"""Dtypes, argument checks and elementwise expressions: what every other layer shares."""
