"""The search for the noise under which the estimator proves the least bound."""
