"""`adlcert demo`."""

from adlcert.cli.output import Json, show


def demo(as_json: Json = False) -> None:
    """Train and verify a network on handwritten digits, and run the paper's own compressor."""
    from adlcert.api.demo import demo as recipe

    show(recipe(), as_json)
