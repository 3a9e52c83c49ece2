"""Small networks of the estimator's forms, and claims about them from the trusted core."""

import torch
from torch import nn

import adlcert
from adlcert.api.subject import own_state
from adlcert.certificate.claim import Evidence
from adlcert.certificate.network import Network
from adlcert.certificate.reference import zero_reference


def erf_network(outputs=3):
    return nn.Sequential(nn.Linear(6, 5), adlcert.Erf(), nn.Linear(5, outputs))


def filled(model, seed=0, scale=1.0):
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_(scale * torch.randn(parameter.shape, generator=generator))
    return model.eval()


def evidence(model, x, y, reference=None):
    reference = reference or zero_reference(model)
    batches = list(zip(x.split(256), y.split(256), strict=True))
    return Evidence(architecture=Network(model), reference=reference, examples=batches, weights=own_state(model))


def estimated(model, data, **options):
    return adlcert.certify(model, data, method="estimator", effort="quick", **options)
