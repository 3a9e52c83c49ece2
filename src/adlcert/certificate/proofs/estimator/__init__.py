"""A bound for the untouched weights, from an unbiased estimator of the network. docs/own-weights.md proves it."""
