"""Hugging Face models on ragged attention."""
