"""The search for a short message that decodes to a good network."""
