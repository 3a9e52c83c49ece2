"""Architectures, checkpoints and data, each turned into one plain form."""
