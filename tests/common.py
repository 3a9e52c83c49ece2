"""Small data and networks that several tests share."""

from functools import cache

import torch
from sklearn.datasets import load_digits
from torch import nn

import adlcert
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.network import Network
from adlcert.certificate.reference import zero_reference
from adlcert.certificate.sample import Sample


def blobs(examples=400, seed=0, features=6, classes=3):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(classes, (examples,), generator=generator)
    return torch.randn(examples, features, generator=generator) + 3 * torch.eye(classes, features)[labels], labels


def digits():
    loaded = load_digits()
    return torch.tensor(loaded.images, dtype=torch.float32)[:, None] / 16, torch.tensor(loaded.target)


def mlp():
    return nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))


def trained(model, inputs, labels, steps=60, rate=0.03, loss=nn.functional.cross_entropy):
    optimiser = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], rate)
    for _ in range(steps):
        optimiser.zero_grad()
        loss(model(**inputs) if isinstance(inputs, dict) else model(inputs), labels).backward()
        optimiser.step()
    return model


@cache
def _mlp_weights():
    with torch.random.fork_rng([]):
        return trained(adlcert.initialise(mlp()), *blobs()).state_dict()


def trained_mlp():
    (model := mlp()).load_state_dict(_mlp_weights())
    return model


def evidence_of(model, x, y, reference=None, classes=3, probabilities=False, **others):
    """For the trusted core, with no reader in between."""
    sample = Sample(x.__getitem__, y, tuple(map(str, range(classes))))
    reference = zero_reference(model) if reference is None else reference
    return Evidence(architecture=Network(model, probabilities), reference=reference, sample=sample, **others)


def quickly(model, data, **options):
    return adlcert.certify(model, data, effort="quick", **options)
