"""The method finds out what helps, and keeps to the user's dials."""

import pytest
import torch
from torch import nn

from adlcert.certificate.evidence import Evidence
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.replay.job import Job
from adlcert.certificate.proofs.replay.recipe import Recipe
from adlcert.certificate.proofs.replay.settings import held_share
from adlcert.certificate.proofs.replay.split import split
from adlcert.certificate.proofs.replay.training import replay
from adlcert.certificate.reference import builtin_reference
from adlcert.errors import InputError
from adlcert.methods.replay.choice import choose_recipe
from adlcert.methods.replay.effort import ALLOWANCES, Allowance
from adlcert.methods.replay.symmetry import augmentation
from benchmarks.replay_nets import as_sample
from tests.common import blobs
from tests.replay.cases import work


def evidence_for(module, sample, **others):
    return Evidence(architecture=Network(module), reference=builtin_reference(module), sample=sample, **others)


def chosen(module, sample, effort="quick", **dials):
    return choose_recipe(evidence_for(module, sample), effort, dials)


def bars(rule):
    """Dark or bright images, each with one brighter column."""
    generator = torch.Generator().manual_seed(0)
    places, bright = torch.randint(8, (600,), generator=generator), torch.randint(2, (600,), generator=generator)
    x = 0.2 * torch.rand(600, 1, 8, 8, generator=generator)
    x[torch.arange(600), :, :, places] += 1
    x += bright.view(-1, 1, 1, 1) / 2
    return as_sample(x, rule(places, bright))


@pytest.mark.parametrize(
    ("rule", "moves", "mirror"),
    [
        (lambda _, bright: bright, {"shift", "warp"}, True),
        (lambda places, _: places % 2, {"none", "warp"}, False),
        (lambda places, _: (places - 3.5).abs().long() % 2, {"none", "warp"}, True),
    ],
)
def test_only_changes_that_keep_the_label_are_used(rule, moves, mirror):
    module, sample = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 2)), bars(rule)
    state = replay(Recipe(length=1 / 2), Job(Network(module), builtin_reference(module), sample))
    # On so small an image a warp moves less than a pixel.
    found = augmentation(Network(module).with_weights(state), sample, 24)
    assert found["move"] in moves and found["mirror"] == mirror


def test_what_cannot_be_repeated_is_refused_before_any_training():
    module, shown = nn.Sequential(nn.Linear(6, 3), nn.FractionalMaxPool2d(1, (1, 3)), nn.Flatten()), []
    x, y = blobs()
    sample = as_sample(x[:, None, None], y)
    with pytest.raises(InputError, match="random numbers"):
        choose_recipe(evidence_for(module, sample, progress=lambda *report: shown.append(report)), "normal", {})
    assert not shown


def test_a_network_that_would_overfit_trains_for_less():
    x, y = blobs(1200)
    noisy = torch.where(torch.arange(1200) % 3 == 0, y.roll(1), y)
    x = torch.cat([x, torch.randn(1200, 40, generator=torch.Generator().manual_seed(1))], 1)
    module = nn.Sequential(nn.Linear(46, 64), nn.ReLU(), nn.Linear(64, 3))
    assert chosen(module, as_sample(x, noisy)).length < 1


def test_dials_are_kept_and_the_work_is_limited(monkeypatch):
    monkeypatch.setitem(ALLOWANCES, "quick", Allowance(5e9, 5e9, 1))
    module, sample = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3)), as_sample(*blobs(1000))
    recipe = chosen(module, sample, rate=0.02, held=0.3)
    seen = sample.subset(split(sample.digests, held_share(recipe, 1000))[0])
    assert (recipe.rate, len(seen)) == (0.02, 700)
    assert 5e9 / 8 < work(recipe, module, seen) < 5e9


def test_epochs_that_a_length_can_name_cost_no_more_bits():
    assert chosen(nn.Linear(6, 3), as_sample(*blobs()), epochs=6, rate=0.02) == Recipe(length=1 / 4, rate=0.02)
