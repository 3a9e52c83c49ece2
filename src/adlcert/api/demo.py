"""`adlcert demo`: `train` and `verify` on digits, and the paper's own compressor on a small sigmoid network."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from adlcert.api.bounds import bounds
from adlcert.api.references import initialise, snapshot
from adlcert.api.train import train
from adlcert.api.verify import verify
from adlcert.certificate.state import State
from adlcert.inputs.code import isolated
from adlcert.report.demo import Demo, Sketched
from adlcert.theory.calculus import network
from adlcert.theory.members import Weights, enclosing_class

INPUT_NORM = 8  # of 64 pixels in [0, 1]
SKETCHED_IMAGES = 8


@isolated()
def demo() -> Demo:
    digits = load_digits(return_X_y=True)
    certificate = train(digits, effort="quick")
    with tempfile.TemporaryDirectory() as folder:
        certificate.save(path := Path(folder, "digits.json"))
        verification, size = verify(path, digits), path.stat().st_size

    data = torch.tensor(digits[0], dtype=torch.float32) / 16, torch.tensor(digits[1])
    model = initialise(nn.Sequential(nn.Linear(64, 16), nn.Sigmoid(), nn.Linear(16, 10)))
    start = snapshot(model)
    _train(model, *data)
    class_bounds = bounds(model, data, reference="builtin", input_norm=INPUT_NORM)
    sketched = _through_the_papers_compressor(snapshot(model), start, data[0][:SKETCHED_IMAGES])
    return Demo(certificate, verification, size, class_bounds["daniely_granot_tuned"], sketched)


def _train(model: nn.Module, images: Tensor, labels: Tensor) -> None:
    optimiser = torch.optim.Adam(model.parameters(), 0.02, weight_decay=5e-4)
    with torch.enable_grad():
        for _ in range(300):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimiser.step()


def _through_the_papers_compressor(trained: State, start: State, images: Tensor) -> Sketched:
    member, reference = (
        [
            Weights(state[f"{layer}.weight"].double().numpy(), state[f"{layer}.bias"].double().numpy())
            for layer in (0, 2)
        ]
        for state in (trained, start)
    )
    enclosing = enclosing_class(member, "sigmoid", input_norm=INPUT_NORM, reference=reference)
    compressor, generator = network(enclosing, images.double().numpy(), reference=reference), np.random.default_rng(0)
    seed, code = compressor.seed(member, generator), compressor.encode(member, generator, copies=1)
    errors = compressor.decode(seed.bits, code.bits, copies=1)[0] - compressor.evaluate(member)
    measured, declared = float(np.sqrt(np.mean(errors**2))), compressor.state.variance**0.5
    return Sketched(len(images), len(seed.bits), len(code.bits), measured, declared)
