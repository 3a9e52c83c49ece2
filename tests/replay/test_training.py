"""The same weights everywhere, and weights that have learned."""

import io
import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import nn

from adlcert.certificate.fingerprints import of_tensors
from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.replay.batches import take_precisely
from adlcert.certificate.proofs.replay.job import Job
from adlcert.certificate.proofs.replay.layers import Masks
from adlcert.certificate.proofs.replay.optimiser import Optimiser
from adlcert.certificate.proofs.replay.recipe import Recipe
from adlcert.certificate.proofs.replay.settings import settle
from adlcert.certificate.proofs.replay.training import Diverged, replay
from adlcert.certificate.reference import builtin_reference
from tests.replay.cases import CASES, convolutional, floats, trained, work

ROOT = Path(__file__).parents[2]
GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text())


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("name", CASES)
def test_golden_runs_learn_and_never_change(name):
    _, architecture, seen = CASES[name]
    state = trained(name)
    assert plain_error(architecture.with_weights(state), seen) < seen.guessing_error / 2
    assert of_tensors(state) == GOLDEN[name]


@pytest.mark.parametrize(
    "variables",
    [{"OMP_NUM_THREADS": "2"}, {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE"}],
    ids=["two threads", "no vector instructions"],
)
def test_another_machine_gets_the_same_weights(variables):
    """tests/commands/test_processes.py has two processes."""
    command = [sys.executable, "-m", "tests.replay.cases"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"} | variables
    output = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, check=True, text=True).stdout
    assert json.loads(output[output.index("{") :]) == GOLDEN


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", CASES)
def test_a_gpu_gets_the_same_weights(name):
    assert of_tensors(trained(name, device="cuda")) == GOLDEN[name]


class Killing:
    """Saves a run and kills it, every few steps."""

    saved = None

    def load(self):
        return self.saved and torch.load(io.BytesIO(self.saved), weights_only=True)

    def offer(self, state):
        if state["steps"] % 6 == 0:
            torch.save(state, file := io.BytesIO())
            self.saved = file.getvalue()
            raise KeyboardInterrupt


@pytest.mark.parametrize("name", CASES)
def test_a_killed_run_resumes_to_the_same_weights(name):
    checkpoint, whole, resumed = Killing(), [], []
    trained(name, milestone=whole.append)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            trained(name, checkpoint=checkpoint)
    assert of_tensors(trained(name, checkpoint=checkpoint, milestone=resumed.append)) == GOLDEN[name]
    assert resumed[-1] == whole[-1] and len(set(whole[-1])) == 8


def test_the_modules_own_values_play_no_part():
    recipe, _, seen = CASES["convolutional"]
    module = convolutional()
    module(seen.take(torch.arange(8)))  # moves BatchNorm's statistics
    assert of_tensors(replay(recipe, Job(Network(module), builtin_reference(module), seen))) == GOLDEN["convolutional"]


def test_frozen_layers_and_an_empty_recipe_keep_the_reference():
    module, seen = convolutional(), floats(2, 8, 8)
    module[:5].requires_grad_(False)
    reference = builtin_reference(module)
    state = replay(Recipe(epochs=1), Job(Network(module), reference, seen))
    assert all(state[name].equal(reference[name]) == name.startswith(("0.", "1.")) for name in reference)
    nothing = seen.subset(torch.arange(0))
    assert of_tensors(replay(Recipe(length=0), Job(Network(module), reference, nothing))) == of_tensors(reference)


def test_the_statistics_are_those_of_the_seen_examples():
    module, seen = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3)), floats(6)
    state = replay(Recipe(epochs=1, batch=96, part=96), Job(Network(module), builtin_reference(module), seen))
    x = seen.take(torch.arange(96))
    torch.testing.assert_close(
        [state["0.running_mean"], state["0.running_var"]], [x.mean(0), x.var(0)], rtol=1e-3, atol=0
    )


@pytest.mark.parametrize("name", ["convolutional", "recurrent", "dense"])
def test_preprocessing_whose_float32_differs_gives_the_same_weights(name):
    recipe, architecture, seen = CASES[name]

    def fingerprint(function, precisely):
        sample = replace(seen, take=lambda rows: function(seen.take(rows)))
        sample = replace(sample, precise=partial(take_precisely, sample) if precisely else None)
        return of_tensors(replay(recipe, Job(architecture, builtin_reference(architecture.module), sample)))

    ways = [lambda x: (x - 0.3) / 0.7, lambda x: x * (1 / 0.7) - 0.3 / 0.7]
    assert len({fingerprint(way, False) for way in ways}) == 2
    assert len({fingerprint(way, True) for way in ways}) == 1


def test_dropout_keeps_the_mean_and_draws_afresh():
    layer = nn.Dropout2d(0.25).eval()
    Masks(layer).begin(0)
    first, second = (layer(torch.ones(100, 100, 2, 2)) for _ in range(2))
    assert first.unique().tolist() == pytest.approx([0, 4 / 3]) and first.mean() == pytest.approx(1, abs=0.02)
    assert first.equal(first[..., :1, :1].expand_as(first)) and not first.equal(second)


@pytest.mark.parametrize("hidden", [False, True])
def test_an_update_is_the_optimisers_on_average(hidden):
    weight = nn.Parameter(torch.zeros(60, 200, dtype=torch.float64))
    settings = settle(Recipe(epochs=1, batch=1, fineness=0), nn.Linear(1, 1), 10, False)
    optimiser = Optimiser(settings, [weight], [hidden])
    gradient = weight.grad.normal_(generator=torch.Generator().manual_seed(0)).clone()
    optimiser.step(0)
    expected = gradient.sign()
    if hidden:
        left, values, right = torch.linalg.svd(gradient / gradient.norm(), full_matrices=False)
        for _ in range(4):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        expected = 0.2 * 200**0.5 * left * values @ right
    in_steps, expected = weight.data / 2**-7, -0.01 * expected / 2**-7
    assert in_steps.equal(in_steps.round()) and (in_steps - expected).abs().max() < 1
    assert (in_steps - expected).mul(expected.sign()).mean().abs() < 0.015


def test_divergence_is_reported():
    _, architecture, seen = CASES["dense"]
    gaps = replace(seen, take=lambda rows: seen.take(rows) * torch.nan)
    with pytest.raises(Diverged):
        replay(Recipe(), Job(architecture, builtin_reference(architecture.module), gaps))


def test_work_is_close_to_the_products_of_a_wide_network():
    module, seen = nn.Sequential(nn.Linear(6, 1024), nn.Linear(1024, 1024), nn.Linear(1024, 3)), floats(6)
    many = seen.subset(torch.arange(4096) % 96)
    recipe = Recipe(epochs=1e6, batch=4096, part=4096, optimiser="adam")
    products = 1e6 * 4096 * 6 * 1024**2
    assert products < work(recipe, module, many) < 1.2 * products
