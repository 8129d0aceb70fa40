"""Attention within rows."""
