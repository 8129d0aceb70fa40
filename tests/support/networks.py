"""Sparse convolution and pooling as loops, and their rows for `programs.py`."""

ROWS = []
