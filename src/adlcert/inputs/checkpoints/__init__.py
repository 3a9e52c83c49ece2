"""Every form of saved weights, turned into named tensors."""
