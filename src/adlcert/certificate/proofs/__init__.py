"""The closed list of proofs."""
