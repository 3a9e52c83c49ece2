"""A trained network measured: its layers, their norms and the bounds that follow."""
