"""torch's two sets of precision switches work on any machine."""

import pytest
import torch
from torch import nn

from adlcert.certificate.network import full_precision

BACKENDS = torch.backends
SWITCHES = [BACKENDS.cuda.matmul, BACKENDS.mkldnn.matmul, BACKENDS.mkldnn.conv, BACKENDS.cudnn.conv, BACKENDS.cudnn.rnn]
SETTINGS = {
    "none": lambda: None,
    "old matmul": lambda: torch.set_float32_matmul_precision("medium"),
    "old cudnn": lambda: setattr(BACKENDS.cudnn, "allow_tf32", False),
    "new overall": lambda: setattr(BACKENDS, "fp32_precision", "tf32"),
    "new conv": lambda: setattr(BACKENDS.cudnn.conv, "fp32_precision", "ieee"),
}


@pytest.fixture(autouse=True)
def usual_switches():
    def reset():
        torch.set_float32_matmul_precision("highest")
        BACKENDS.cudnn.allow_tf32 = True
        for switch in BACKENDS, BACKENDS.cudnn, *SWITCHES[:3]:
            switch.fp32_precision = "none"

    reset()
    yield
    reset()


def old_switches():
    for read in torch.get_float32_matmul_precision, lambda: BACKENDS.cudnn.allow_tf32:
        try:
            yield read()
        except RuntimeError:
            yield "at odds"


def all_switches():
    """Also as they would read after a later change of the overall one."""
    found, overall = [*old_switches()], BACKENDS.fp32_precision
    for precision in "ieee", "tf32", overall:
        BACKENDS.fp32_precision = precision
        found += [switch.fp32_precision for switch in SWITCHES]
    return found


@pytest.mark.parametrize("has_gpu", [False, True])
@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
def test_the_users_switches_are_overridden_and_then_put_back(setting, has_gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    setting()
    before = all_switches()
    with full_precision():
        if has_gpu or "at odds" not in before:
            with BACKENDS.cudnn.flags(enabled=False):  # as a `forward` may
                pass
        assert {switch.fp32_precision for switch in SWITCHES[: 5 if has_gpu else 3]} == {"ieee"}
        assert not has_gpu or list(old_switches()) == ["highest", False]
    assert all_switches() == before


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_then_computes_in_float32():
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    model, x = nn.Sequential(nn.Conv2d(64, 64, 3), nn.Linear(30, 64)), torch.randn(32, 64, 32, 32)
    with full_precision():
        expected = model(x)
        torch.testing.assert_close(model.cuda()(x.cuda()).cpu(), expected, rtol=0, atol=2e-5)
