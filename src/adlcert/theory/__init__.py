"""Daniely and Granot's constructions, in NumPy."""
