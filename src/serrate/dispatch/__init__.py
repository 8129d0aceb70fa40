"""Finds the host of an argument, and runs a primitive there."""
