"""Small networks of the estimator's forms, and claims about them from the trusted core."""

import torch
from torch import nn

import adlcert
from adlcert.inputs.models.architecture import own_state
from tests.common import evidence_of


def erf_network(outputs=3):
    return nn.Sequential(nn.Linear(6, 5), adlcert.Erf(), nn.Linear(5, outputs))


def filled(model, seed=0, scale=1.0):
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_(scale * torch.randn(parameter.shape, generator=generator))
    return model.eval()


def evidence(model, x, y, **others):
    return evidence_of(model, x, y, weights=own_state(model), **others)


def estimated(model, data, **options):
    return adlcert.certify(model, data, method="estimator", effort="quick", **options)
