"""Models that adlcert runs as they are, for `holdout` and `extend`."""
