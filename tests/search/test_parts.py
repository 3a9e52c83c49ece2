"""The search's own arithmetic, against brute force, autograd and the trusted decoder."""

import itertools
import weakref
from dataclasses import replace

import pytest
import torch
from torch import nn

import adlcert
from adlcert.certificate.mistakes import AUTHORS_TOLERANCE, margins, plain_error
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.decoded.codebook import codeword
from adlcert.certificate.proofs.decoded.decoder import decode
from adlcert.certificate.proofs.decoded.message import Description, write
from adlcert.certificate.reference import builtin_reference
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import tensors
from adlcert.methods.adam import Adam
from adlcert.methods.decoded import frozen
from adlcert.methods.decoded.beam import beam_messages
from adlcert.methods.decoded.coding import Coding
from adlcert.methods.decoded.fit import Fit, StepSettings
from adlcert.methods.decoded.hyperparameters import Hyperparameters
from adlcert.methods.decoded.importance import ImportanceSampler
from adlcert.methods.decoded.journal import Journal
from adlcert.methods.decoded.plans import fold_statistics, plan_groups
from adlcert.methods.decoded.prior import QUARTER_OCTAVE, Prior, rounded_parts
from adlcert.methods.decoded.shaping import Shaping
from adlcert.methods.decoded.trellis import Trellis
from adlcert.methods.estimate import estimated_bound
from adlcert.methods.problem import Problem
from tests.common import blobs, digits, quickly, trained

CPU = torch.device("cpu")


def problem_for(module, inputs, labels):
    sample = Sample(inputs.__getitem__, labels, tuple(map(str, labels.unique().tolist())))
    return Problem(architecture=Network(module), reference=builtin_reference(module), sample=sample)


def convolutional():
    return nn.Sequential(
        nn.Conv2d(1, 2, (2, 3), padding=2), nn.Flatten(), nn.Linear(220, 12), nn.ReLU(), nn.Linear(12, 10)
    )


def test_the_trellis_finds_the_best_of_all_paths():
    torch.manual_seed(0)
    mean, log_deviation = torch.randn(40), -torch.rand(40)

    def score(path):
        values = torch.from_numpy(codeword(path, 40))
        return float((values.square() - ((values - mean) / log_deviation.exp()).square()).sum())

    best = max(itertools.product(range(16), repeat=3), key=score)
    assert tuple(Trellis(40, 3, CPU).extend([], 3, mean, log_deviation)) == best


def test_the_trellis_ranks_endings_as_brute_force_does():
    torch.manual_seed(1)
    mean, log_deviation, start = torch.randn(60), -torch.rand(60), [3, 9, 0, 14, 5]

    def score(ending):
        values = torch.from_numpy(codeword([*start, *ending], 60))
        return float((values.square() - ((values - mean) / log_deviation.exp()).square()).sum())

    ranked = sorted(map(list, itertools.product(range(16), repeat=2)), key=score, reverse=True)
    endings = Trellis(60, 7, CPU).likeliest(start, 4, mean, log_deviation, 1000)
    assert endings[:20] == ranked[:20]
    assert sorted(endings) == sorted(ranked)


def test_the_path_ends_in_whichever_likely_way_makes_fewest_mistakes():
    inputs, labels = (tensor[:400] for tensor in digits())
    problem = problem_for(nn.Sequential(nn.Flatten(), nn.Linear(64, 10)), inputs, labels)
    plan = plan_groups(problem, None, "all", "quick")[0][-1]
    shaped = Journal().finish("", lambda: Shaping(problem, plan, Hyperparameters(batch=64), 400), lambda _: None)
    plan = replace(
        plan, parts=rounded_parts(plan, shaped["header"]), posterior=shaped["posterior"], header_is_final=True
    )
    coding = Coding(problem, plan, Hyperparameters(batch=256, coding_steps=400), shaped["price"])
    path = Journal().finish("", lambda: coding, lambda _: None)["path"]

    def mistakes(ending):
        state = decode(write(Description(plan.parts, (*path[:-4], *ending)), problem.reference), problem.reference)
        network = problem.build(state)[1]
        return sum(int((margins(network.scores(x), y) <= AUTHORS_TOLERANCE).sum()) for x, y in problem.sample.batches())

    trellis = Trellis(coding.fit.prior.size, len(path), CPU)
    rivals = [mistakes(ending) for ending in trellis.likeliest(path[:-4], 4, *coding.fit.posterior, 60)]
    assert mistakes(path[-4:]) <= min(rivals) < max(rivals)


@pytest.mark.parametrize(("examples", "steps", "batch"), [(1000, 4, 16), (50, 48, 64)])
def test_weighted_draws_count_every_example_alike(examples, steps, batch):
    generator = torch.Generator().manual_seed(0)
    hardness = torch.rand(examples, generator=generator) ** 6
    sampler, totals, heaviest, rounds = ImportanceSampler(examples, hardness, generator), torch.zeros(examples), 0, 300
    for _ in range(rounds):
        rows, weights = sampler.draw(steps, batch)
        totals += rows.flatten().bincount(weights.flatten(), examples)
        heaviest = max(heaviest, float(weights.max()))
    # Independent draws would stray by the square root of their number; these stay within two.
    assert (totals - rounds * steps * batch / examples).abs().max() < 2 * heaviest
    assert hardness[rows].mean() > 1.5 * hardness.mean()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_adam_steps_as_pytorchs_does(dtype):
    ours = torch.randn(3, 7, dtype=dtype, generator=(generator := torch.Generator().manual_seed(0)))
    theirs, adam = ours.clone(), Adam(ours, 0.8)
    optimiser = torch.optim.Adam([theirs], 0.1, (0.8, 0.99), eps=1e-6, foreach=False)
    for _ in range(20):
        theirs.grad = torch.randn(3, 7, dtype=dtype, generator=generator)
        adam.step(ours, theirs.grad.clone(), ours.new_tensor(0.1))
        optimiser.step()
    assert torch.allclose(ours, theirs, atol=1e-5)


def test_fixed_values_and_rounded_scales_stay_put():
    problem = problem_for(nn.Linear(6, 3), *blobs())
    fit, fixed = (
        Fit(problem, plan_groups(problem, None, "all", "quick")[0][-1], Hyperparameters(batch=8), window=1),
        torch.tensor([0, 5]),
    )
    with torch.no_grad():
        fit.run(16, StepSettings(1, 0.1, 0.1))
        fit.fix(fixed, torch.tensor([0.5, -2]))
        fit.prior.learned[0] = False
        mean, header = fit.mean.clone(), fit.prior.header.clone()
        fit.run(16, StepSettings(1, 0.1, 0.1))
    assert (fit.mean == mean).nonzero().flatten().equal(fixed)
    assert (fit.prior.header == header).all(1).tolist() == [True, False]


def test_the_trellis_comes_near_the_rate_distortion_limit():
    stages, size = 100, 8000
    mean = torch.randn(size, generator=torch.Generator().manual_seed(0))
    trellis, path = Trellis(size, stages, CPU), []
    while len(path) < stages:
        path += trellis.extend(path, 10, mean, torch.zeros(size))
    members, values = trellis.values(path, 0)
    assert torch.allclose(values.double(), torch.from_numpy(codeword(path, size))[members], atol=1e-6)
    nats_delivered = float(values @ mean[members] / mean.norm()) ** 2 / 2
    assert 0.85 < nats_delivered / (4 * stages * torch.log(torch.tensor(2.0))) < 1


@pytest.mark.parametrize("which", [0, -1])
def test_the_search_builds_the_decoders_weights_and_their_gradients(which):
    torch.manual_seed(0)
    problem = problem_for(convolutional(), *digits())
    plan = plan_groups(problem, None, "all", "quick")[0][which]
    assert [plan.parts[name].spread.grid for name in ("0.weight", "2.weight")] == [(2, 3), (11, 10)]
    module, _ = problem.build(problem.reference)
    prior, path = Prior(module, plan, problem.reference, CPU), (1, 2, 3)
    prior.header += torch.randint(-1, 2, prior.header.shape) * prior.learned
    values = torch.from_numpy(codeword(path, prior.size)).float()
    directions = [torch.randn_like(coded.tensor) for coded in prior.moving]

    def objective(values):
        prior.refresh()
        prior.set_weights(values)
        return sum(
            float((coded.tensor.detach() * along).sum()) for coded, along in zip(prior.moving, directions, strict=True)
        )

    here = objective(values)
    decoded = decode(write(Description(rounded_parts(plan, prior.header), path), problem.reference), problem.reference)
    assert all(torch.allclose(tensor, decoded[name], atol=1e-4) for name, tensor in tensors(module).items())

    prior.coordinate_gradient(directions, out=(gradient := torch.empty(prior.size)))
    by_header = prior.header_gradient(gradient * values, directions) * QUARTER_OCTAVE
    step, turn = torch.randn(prior.size), 0.01 * torch.randn_like(prior.header) * prior.learned
    assert objective(values + step) - here == pytest.approx(float(gradient @ step), rel=1e-3)
    prior.header += turn
    above = objective(values)
    prior.header -= 2 * turn
    assert (above - objective(values)) / 2 == pytest.approx(float((by_header * turn).sum()), rel=1e-2)


def test_the_search_follows_a_tensor_whose_storage_moves():
    """As `flatten_parameters` makes a recurrent layer's do on a GPU."""
    problem = problem_for(nn.Linear(6, 3), *blobs())
    module, _ = problem.build(problem.reference)
    prior = Prior(module, plan_groups(problem, None, "all", "quick")[0][0], problem.reference, CPU)
    module.weight.data = module.weight.data.clone()
    prior.set_weights(torch.ones(prior.size))
    assert module.weight.eq(1).all()


def test_folding_batch_norm_keeps_the_function():
    inputs, labels = blobs()
    model = trained(nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1d(5), nn.Linear(5, 3)), inputs, labels).eval()
    reference = builtin_reference(model) | {"1.running_mean": torch.ones(5), "1.running_var": torch.full((5,), 3.0)}
    folded = fold_statistics(model, adlcert.snapshot(model), reference)
    assert folded["1.running_var"].equal(reference["1.running_var"])
    assert torch.allclose(Network(model).with_weights(folded).scores(inputs), model(inputs), atol=1e-4)


@pytest.fixture(scope="module")
def linear_bound():
    return quickly(lambda: nn.Linear(6, 3), blobs(3000)).bound


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU])
def test_a_deep_head_costs_little_more_than_a_linear_one(activation, linear_bound):
    def deep():
        return nn.Sequential(nn.Linear(6, 40), activation(), nn.Linear(40, 40), activation(), nn.Linear(40, 3))

    assert quickly(deep, blobs(3000)).bound < linear_bound + 0.03


def test_features_are_cached_only_where_the_head_sees_all_that_matters():
    class Skipping(nn.Module):
        def __init__(self, weight):
            super().__init__()
            self.body, self.head, self.weight = nn.Linear(6, 5), nn.Linear(5, 3), weight

        def forward(self, x):
            return self.head(self.body(x)) + self.weight * x[:, :3]

    def cut(module):
        problem = problem_for(module, *blobs())
        return frozen.cut(problem, plan_groups(problem, None, "head", "quick")[0])

    assert cut(Skipping(0)).path == "head"
    assert cut(Skipping(1)) is None


def test_a_finished_fit_is_freed_at_once():
    problem = problem_for(nn.Linear(6, 3), *blobs())
    fit = Fit(problem, plan_groups(problem, None, "all", "quick")[0][0], Hyperparameters(batch=8), window=1)
    with torch.no_grad():
        fit.run(8, StepSettings(1, 0.01, 0.01))
    alive = weakref.ref(fit)
    del fit
    assert alive() is None


def test_a_long_fit_cannot_tilt_a_narrow_layer_off():
    problem = problem_for(convolutional(), *digits())
    prior = Prior(
        problem.build(problem.reference)[0], plan_groups(problem, None, "all", "quick")[0][0], problem.reference, CPU
    )
    prior.header[:, 1] = 30
    prior.refresh()
    assert prior.header[:, 1].max() == 2


@pytest.mark.parametrize("outputs", [1, 2])
def test_the_beam_finds_a_short_message_for_correlated_features(outputs):
    generator = torch.Generator().manual_seed(0)
    hidden = torch.randn(2000, 40, generator=generator)
    features, labels = hidden @ torch.randn(40, 40, generator=generator) / 40**0.5, (hidden[:, 0] > 0).long()
    problem = problem_for(nn.Linear(40, outputs, bias=False), features, labels)
    (message,) = beam_messages(problem, "weight", "quick")
    error = plain_error(problem.build(decode(message, problem.reference))[1], problem.sample)
    assert estimated_bound(error, len(message), 2000) < 0.22
