"""Runs primitives on memory. A back end sees views, never a host's arrays."""
