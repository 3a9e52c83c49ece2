"""Certificate files, to and from a claim. A file is only data: reading one runs nothing and imports nothing."""
