"""Adapters for the libraries whose arrays serrate takes. Each is imported at its first array."""
