"""The trusted core: everything that a claim rests on. It takes tensors and batches, never paths."""
