"""Authors who overfit on purpose, on distributions whose true risk is known exactly.

An input is one of a few points, as a one-hot vector, so a sum over the points gives any network's risk. Each author
takes a random generator, has the trusted core issue a claim, and returns its bound and the risk that it speaks of.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

import adlcert
from adlcert.certificate.claim import issue
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import Terms
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.decoded.decoder import decode
from adlcert.certificate.proofs.decoded.message import UNCHANGED, Anchor, Description, Part, Spread, write
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from adlcert.certificate.proofs.disagreement import DisagreementProof
from adlcert.certificate.proofs.estimator.header import Header, write_header
from adlcert.certificate.proofs.estimator.proof import EstimatorProof
from adlcert.certificate.sample import Sample

DELTA = 0.3


@dataclass(frozen=True)
class World:
    """Points are equally likely. The label is a point's parity, flipped with probability `noise`."""

    points: int
    noise: float

    @property
    def linear(self):
        return Network(nn.Linear(self.points, 1, bias=False, device="meta").to_empty(device="cpu"))

    @property
    def truth(self):
        return 2.0 * (np.arange(self.points) % 2) - 1

    def draw(self, rng, examples):
        where = rng.integers(self.points, size=examples)
        labels = where % 2 ^ (rng.random(examples) < self.noise)
        return torch.eye(self.points)[where], torch.from_numpy(labels)

    def risk(self, network, state):
        scores = network.with_weights(state).scores(torch.eye(self.points)).detach()
        right = np.mean(np.sign((scores[:, 1] - scores[:, 0]).numpy()) == self.truth)
        return 1 - right - self.noise * (1 - 2 * right)


SMALL, LARGER = World(points=48, noise=0.4), World(points=8, noise=0.15)


def table(values):
    return {"weight": torch.tensor(np.array([values]), dtype=torch.float32)}


def votes(x, y):
    """For each point, its examples of class 1 less those of class 0."""
    return ((2.0 * y - 1) @ x).numpy()


def majority(x, y):
    return np.where(votes(x, y) > 0, 1, -1)


def as_sample(inputs, labels=None):
    return Sample(
        inputs.__getitem__, torch.zeros(len(inputs), dtype=torch.long) if labels is None else labels, ("0", "1")
    )


def claimed(
    world, message, reference, sample, original=None, unlabeled=None, network=None, proof=None, seed=0, **terms
):
    network = network or world.linear
    given = Evidence(
        architecture=network,
        reference=reference,
        sample=as_sample(*sample),
        terms=Terms(**terms),
        weights=original,
        unlabeled=None if unlabeled is None else as_sample(unlabeled),
        seed=seed,
    )
    claim, _ = issue(
        proof or (DecodedProof() if unlabeled is None else DisagreementProof(inner=DecodedProof())),
        message,
        given,
        DELTA,
    )
    return claim.bound, world.risk(network, original or decode(message, reference))


def listing(values, reference):
    return write(Description({"weight": Part(Anchor.LISTED, entries=tuple(map(int, values)))}), reference)


def no_choice(rng):
    """The shortest message, and so nearly the plain binomial bound, which fails almost as often as it may."""
    return claimed(LARGER, UNCHANGED, table(LARGER.truth), LARGER.draw(rng, 200))


def memoriser(rng, world=SMALL, examples=30):
    sample, zeros = world.draw(rng, examples), table(np.zeros(world.points))
    return claimed(world, listing(majority(*sample), zeros), zeros, sample)


def learner(rng):
    return memoriser(rng, LARGER, 300)


def path_climber(rng):
    """Greedy search over the steps of a real trellis path."""
    sample, zeros = SMALL.draw(rng, 30), table(np.zeros(SMALL.points))
    parts, wanted, path = {"weight": Part(Anchor.ZERO, spread=Spread(1, (1, 1)))}, votes(*sample), (0,) * 6

    def fit(steps):
        return wanted @ decode(write(Description(parts, steps), zeros), zeros)["weight"][0].sign().numpy()

    for stage in range(len(path)):
        path = max(((*path[:stage], step, *path[stage + 1 :]) for step in range(5)), key=fit)
    return claimed(SMALL, write(Description(parts, path), zeros), zeros, sample)


def best_of_many_references(rng):
    listed, sample = rng.choice([-1.0, 1.0], (256, SMALL.points)), SMALL.draw(rng, 30)
    return claimed(SMALL, UNCHANGED, table(listed[(listed @ votes(*sample)).argmax()]), sample, tried=len(listed))


def memoriser_with_unlabeled_data(rng, world=SMALL, examples=30):
    sample, zeros = world.draw(rng, examples), table(np.zeros(world.points))
    original = table(votes(*sample) + rng.normal(-0.5, 0.3, world.points))
    return claimed(world, listing(majority(*sample), zeros), zeros, sample, original, world.draw(rng, 300)[0])


def learner_with_unlabeled_data(rng):
    return memoriser_with_unlabeled_data(rng, LARGER, 300)


def best_of_many_on_the_unlabeled_data(rng):
    """The decoded network is perfect, so the whole bound is the disagreement's."""
    world = World(points=48, noise=0)
    listed, unlabeled = rng.choice([-1.0, 1.0], (256, world.points)), world.draw(rng, 20)[0]
    original = table(listed[(listed @ (world.truth * unlabeled.sum(0).numpy())).argmax()])
    return claimed(world, UNCHANGED, table(world.truth), world.draw(rng, 500), original, unlabeled, tried=len(listed))


def estimated(rng, world, sample, weights, reference, header, network=None, **terms):
    proof, seed = EstimatorProof(nats=0, loss=0, draws=8192 // len(sample[1])), int(rng.integers(2**32))
    return claimed(
        world, write_header(header, reference), reference, sample, weights, None, network, proof, seed, **terms
    )


UNIT_NOISE = Header(moving=("weight",), threshold=32, scales=(0, -160))


def linear_estimator(rng, world=SMALL, examples=30):
    sample = world.draw(rng, examples)
    return estimated(rng, world, sample, table(4 * majority(*sample)), table(np.zeros(world.points)), UNIT_NOISE)


def learning_linear_estimator(rng):
    return linear_estimator(rng, LARGER, 600)


def erf_estimator(rng, world=SMALL, examples=30, height=30):
    """Eight hidden units, all alike."""
    layers = nn.Linear(world.points, 8, bias=False), adlcert.Erf(), nn.Linear(8, 1, bias=False)
    sample = world.draw(rng, examples)
    weights = {
        "0.weight": table(height * majority(*sample))["weight"].repeat(8, 1),
        "2.weight": torch.full((1, 8), 0.35),
    }
    header = Header(moving=tuple(weights), threshold=64, scales=(-8, -160), output=(-64, -160, 0))
    zeros = {name: 0 * tensor for name, tensor in weights.items()}
    return estimated(rng, world, sample, weights, zeros, header, Network(nn.Sequential(*layers)))


def learning_erf_estimator(rng):
    return erf_estimator(rng, LARGER, 1500, height=1.5)


def estimator_on_a_fitted_reference(rng):
    """K is zero: all that was learned is in the reference, and one extra bit for each point pays for it."""
    sample = SMALL.draw(rng, 30)
    fitted = table(8 * majority(*sample))
    return estimated(rng, SMALL, sample, fitted, fitted, UNIT_NOISE, extra_bits=SMALL.points)
