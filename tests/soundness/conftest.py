import pytest
import torch

from adlcert.certificate.proofs.decoded.message import UNCHANGED


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def few_draws(monkeypatch):
    """For a reference that is fully trained. Beating every draw of luck is tested on a half-trained one."""
    monkeypatch.setattr("adlcert.certificate.guards.reference.MOST_DRAWS", 200)


@pytest.fixture
def no_search(monkeypatch):
    """Every decoded claim is about the reference, unchanged."""
    monkeypatch.setattr("adlcert.methods.decoded.method.find_message", lambda *_: UNCHANGED)
    monkeypatch.setattr("adlcert.methods.decoded.method.forecast", lambda *_, **__: (set(), None))
