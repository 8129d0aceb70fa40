"""Operators on rows of different lengths."""

from serrate.ragged.padding import mask, pad, unpad

__all__ = ["mask", "pad", "unpad"]
