"""The small networks inside large ones: that they are found, that they are exact, and what they achieve."""

import pytest
import torch
from torch import nn

import adlcert
from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.proofs.decoded.decoder import decode
from adlcert.certificate.proofs.decoded.message import Description, read, write
from adlcert.methods.decoded import forecast, hyperparameters, subnetworks
from adlcert.methods.decoded.journal import Journal
from adlcert.methods.decoded.search import find_message
from adlcert.methods.decoded.subnetworks import Subnetworks
from adlcert.methods.estimate import estimated_bound
from benchmarks.norms import Block, normalised
from benchmarks.replay_nets import Recurrent, Transformer, four_convolutions
from tests.common import blobs, digits, quickly
from tests.search.test_parts import problem_for

IMAGES = torch.rand(40, 1, 28, 28, generator=torch.Generator().manual_seed(0))
TOKENS = torch.randint(32, (40, 32), generator=torch.Generator().manual_seed(0))


def residual():
    blocks = Block(32, 32, 1), Block(32, 64, 2), Block(64, 64, 1)
    return nn.Sequential(
        *normalised(1, 32, 3, 2), nn.ReLU(), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    )


def dense(inputs=784, width=784):
    return nn.Sequential(
        nn.Flatten(), nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10)
    )


def separable():
    layers = nn.Conv2d(1, 48, 5, 4), nn.GroupNorm(4, 48), nn.Conv2d(48, 48, 3, 2, groups=48), nn.GELU()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(192, 10))


class NamesItsLength(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 32, 4, 4), nn.Conv2d(32, 20, 3, 2)
        self.hidden, self.out = nn.Linear(180, 128), nn.Linear(128, 10)

    def forward(self, x):
        return self.out(self.hidden(self.second(self.first(x).relu()).relu().view(-1, 180)).relu())


class OwnAttention(nn.Module):
    """Its width is also its vocabulary and its number of positions."""

    def __init__(self):
        super().__init__()
        self.embed, self.head_dim, self.scale = nn.Embedding(32, 32), 16, 0.25
        self.query, self.key, self.value, self.out = (nn.Linear(32, n) for n in (32, 32, 32, 10))
        self.register_buffer("places", torch.arange(32 * 32.0).view(32, 32).sin())

    def forward(self, tokens):
        x = self.embed(tokens) + self.places
        q, k, v = (
            layer(x).unflatten(2, (2, self.head_dim)).transpose(1, 2) for layer in (self.query, self.key, self.value)
        )
        return self.out((x + ((q @ k.mT * self.scale).softmax(-1) @ v).transpose(1, 2).flatten(2))[:, 0])


@pytest.fixture(autouse=True)
def small_counts_as_large(monkeypatch):
    monkeypatch.setattr(subnetworks, "LEAST_WEIGHTS", 0)


def inside(make):
    module = make().eval()
    problem = problem_for(module, TOKENS if make is OwnAttention else IMAGES, torch.arange(40) % 10)
    problem.reference.update(module.named_buffers())
    return problem, Subnetworks.of(problem, None)


@pytest.mark.parametrize(
    "make", [residual, four_convolutions, dense, separable, NamesItsLength, Transformer, OwnAttention, Recurrent]
)
def test_a_widened_message_gives_the_small_networks_scores(make):
    problem, found = inside(make)
    inputs = problem.sample.take(torch.arange(5))
    for depth in 0, 2:
        entry = found.at(found.first_units, depth)
        for plan in entry.plans:
            message = write(Description(plan.parts, (1, 2, 3)), entry.problem.reference)
            small = entry.problem.build(decode(message, entry.problem.reference))[1].scores(inputs)
            whole = problem.build(decode(entry.widened(message), problem.reference))[1].scores(inputs)
            assert (small - whole).abs().max() < 0.01 * (small - small[0]).abs().max()


def test_a_residual_network_keeps_only_the_kernels_that_stride():
    _, found = inside(residual)
    kernels = [
        {name for name, part in found.at(16, depth).plans[0].parts.items() if part.spread.grid == (3, 3)}
        for depth in (0, 1)
    ]
    assert kernels[0] == {"0.weight", "4.branch.0.weight"}
    assert kernels[1] - kernels[0] == {"3.branch.0.weight", "3.branch.3.weight"}


def test_code_that_runs_at_no_other_width_is_searched_whole():
    assert (
        inside(lambda: nn.Sequential(*dense(784, 64)[:2], nn.Unflatten(1, (8, 8)), nn.Flatten(), nn.Linear(64, 10)))[1]
        is None
    )


def plain():
    first = *normalised(1, 32, 3), nn.ReLU(), *normalised(32, 32, 3), nn.ReLU(), nn.MaxPool2d(4)
    return nn.Sequential(*first, nn.Flatten(), nn.Linear(128, 10))


def deep():
    body = *normalised(1, 32, 5, 4), nn.ReLU(), Block(32, 32, 1), Block(32, 64, 2)
    return nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


@pytest.mark.parametrize(
    ("make", "most"), [(deep, 0.62), (plain, 0.43), (lambda: dense(64, 256), 0.46)], ids=["residual", "plain", "dense"]
)
def test_the_search_keeps_its_quality(make, most, monkeypatch):
    """Each limit is a few points above the worst of five seeds."""
    monkeypatch.setattr(subnetworks, "MOST_WEIGHTS", 0)
    monkeypatch.setitem(hyperparameters.STEPS, "quick", 2500)
    problem = problem_for(make().eval(), *digits())
    message = find_message(problem, None, "all", "quick", Journal(), lambda *_: None)
    error = plain_error(problem.build(decode(message, problem.reference))[1], problem.sample)
    assert read(message, problem.reference).widths
    assert estimated_bound(error, len(message), len(problem.sample)) < most


@pytest.mark.usefixtures("brief")
def test_a_narrow_certificate_verifies_and_is_reported(monkeypatch, tmp_path):
    def make():
        return nn.Sequential(nn.Linear(6, 40), nn.ReLU(), nn.Linear(40, 3))

    monkeypatch.setattr(subnetworks, "MOST_WEIGHTS", 0)
    certificate = quickly(make, blobs())
    assert adlcert.verify(certificate, make, blobs()).bound < 0.4
    certificate.report(tmp_path / "report.html")
    assert "widths cut from 40 to" in (tmp_path / "report.html").read_text()


def test_the_forecast_times_the_small_network(monkeypatch):
    timed = []
    monkeypatch.setattr(forecast, "_seconds_to_search", lambda problem, *_: timed.append(problem.reference) or 1)
    forecast.forecast(problem_for(dense(64, 256), *digits()), None, "all", "quick")
    assert [reference["3.weight"].shape for reference in timed] == [(16, 16)]
