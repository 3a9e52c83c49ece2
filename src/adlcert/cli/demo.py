"""`adlcert demo`."""

from adlcert.cli.output import Json, show


def demo(as_json: Json = False) -> None:
    """Train a small network on handwritten digits, certify it and verify the certificate."""
    from adlcert.api.demo import demo as recipe

    show(recipe(), as_json)
