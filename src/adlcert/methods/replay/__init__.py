"""Choosing a recipe. Nothing here is trusted: the message pays for whatever is chosen."""
