"""Replayed training: a recipe, followed on the seen examples in arithmetic that every machine repeats."""
