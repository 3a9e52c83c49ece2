"""Daniely and Granot's constructions, in NumPy. docs/paper.md maps each numbered result to its module."""
