"""Every form of model, turned into a module."""
