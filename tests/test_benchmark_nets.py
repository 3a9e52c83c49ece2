"""The headline certificates pay for their architectures, so the code for those must be as sound as the message's."""

import json
import math

import pytest
import torch

from adlcert.certificate.bits import MessageError
from adlcert.certificate.builtin.filters import Morlet
from adlcert.certificate.state import tensors
from benchmarks import nets
from benchmarks.described import build, describe
from benchmarks.reverify import CERTIFICATES


@pytest.mark.parametrize("name", nets.DESCRIPTIONS)
def test_no_description_begins_another(name):
    bits = nets.DESCRIPTIONS[name]
    assert build(bits)(torch.rand(3, 1, 28, 28)).shape == (3, 10)
    for other in [*(bits[:length] for length in range(len(bits))), bits + "0", bits + "1111"]:
        with pytest.raises(MessageError):
            build(other)


def test_a_name_is_paid_for_letter_by_letter_and_once():
    once, twice = describe(("sqrt",)), describe(("sqrt",), ("sqrt",))
    assert len(once) - len(describe(("relu",))) == 1 + 5 * len("sqrt ")
    assert len(twice) - len(once) == 4 + 3
    assert build(twice)(torch.tensor([16.0])) == 2


@pytest.mark.parametrize("path", sorted(CERTIFICATES.glob("*.json")), ids=lambda path: path.stem)
def test_each_certificate_pays_for_its_architecture(path):
    paid = json.loads(path.read_text())["terms"].get("extra_bits", 0)
    assert paid == len(nets.DESCRIPTIONS.get(path.stem.partition("-")[2], ""))


@pytest.mark.parametrize("angle", range(4))
def test_a_wavelet_answers_to_its_own_wave_and_ignores_brightness(angle):
    layer, place = Morlet(4, 12, 1, 8, 6, 4, 2), torch.arange(25.0)
    along = place * math.cos(angle * math.pi / 4) + place[:, None] * math.sin(angle * math.pi / 4)
    wave = (math.pi / 2 * along).cos()
    mean, *moduli = layer(3 + wave[None, None])[0, :, 12, 12].tolist()
    assert not tensors(layer)
    assert mean == pytest.approx(3 / 2, abs=1e-3)
    assert moduli == pytest.approx([0.5 * (other == angle) for other in range(4)], abs=2e-3)
