"""The few operations that every operator is made of, each with its shape and gradient rule."""
