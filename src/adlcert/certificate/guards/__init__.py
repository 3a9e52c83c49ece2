"""Guards against the slips that would make a certificate claim too much."""
