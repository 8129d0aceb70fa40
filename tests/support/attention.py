"""Attention and grouped products as loops, and their rows for `programs.py`."""

ROWS = []
