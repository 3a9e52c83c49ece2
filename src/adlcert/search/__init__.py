"""Finds a short message. Untrusted: a fault here can loosen a bound, never make it wrong."""
