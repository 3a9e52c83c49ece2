"""A bound for the untouched weights, from an unbiased estimator of the network. docs/estimator.md proves it."""
