"""Every form of data, turned into examples."""
