import pytest

from adlcert.certificate.guards import all as guards


@pytest.fixture
def without_guards(monkeypatch):
    """They are no part of the format, so must not be the reason for a rejection."""
    for name in "sample_obstacles", "overlap_obstacles", "reference_obstacles", "unowned_state", "impure":
        monkeypatch.setattr(guards, name, lambda *_, **__: ())
