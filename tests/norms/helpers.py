import copy

import torch
from torch import nn

from adlcert.certificate.network import Network
from adlcert.certificate.sample import Sample
from adlcert.norms.measured import measure
from adlcert.norms.survey import survey
from adlcert.norms.tracing import trace


class Forward(nn.Module):
    """A module whose `forward` is `function(self, x)`, with the given parts."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def filled(model, seed=0, scale=0.5):
    """In eval mode, with seeded weights and BatchNorm statistics."""
    for position, (name, tensor) in enumerate(model.state_dict().items()):
        if tensor.is_floating_point():
            noise = scale * randn(*tensor.shape, seed=1000 * seed + position)
            tensor.copy_(noise.abs() + 0.3 if name.endswith("running_var") else noise)
    return model.eval()


def zeroed(model):
    reference = copy.deepcopy(model)
    for parameter in reference.parameters():
        parameter.detach().zero_()
    return reference


def measured(model, x, reference=None, probabilities=False):
    networks = [Network(module, probabilities) for module in (model, reference or zeroed(model))]
    return measure(trace(networks[0], x), trace(networks[1], x, check=False))


def surveyed(model, x, y=None, reference=None, input_norm=None, delta=0.05):
    """The bounds by name. Without labels, the model's own predictions are the labels."""
    network = Network(model)
    y = network.scores(x).argmax(1) if y is None else y
    found = survey(network, Network(reference or zeroed(model)), Sample(x.__getitem__, y, ()), delta, input_norm)
    return {bound.name: bound for bound in found.bounds}


def jacobian(module, shape):
    """The explicit matrix of an affine module, in float64."""
    exact, size = copy.deepcopy(module).double(), torch.Size(shape).numel()
    with torch.no_grad():
        basis = torch.eye(size, dtype=torch.float64).reshape(size, *shape)
        return (exact(basis) - exact(torch.zeros_like(basis[:1]))).reshape(size, -1).T


def top(matrix):
    return float(torch.linalg.matrix_norm(torch.as_tensor(matrix), 2))
