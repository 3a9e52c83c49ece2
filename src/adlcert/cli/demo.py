"""`adlcert demo`."""

from adlcert.cli.output import Json, show


def demo(as_json: Json = False) -> None:
    """Train, certify and verify a small network on digits."""
    from adlcert.api.demo import demo as recipe

    show(recipe(), as_json)
