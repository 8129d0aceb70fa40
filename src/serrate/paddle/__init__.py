"""Paddle's own interfaces, running on serrate."""
