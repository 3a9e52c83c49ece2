"""What a claim bounds: one file a metric."""
