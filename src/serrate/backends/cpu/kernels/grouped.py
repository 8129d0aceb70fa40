"""A matrix product for each row."""
