"""Train a classifier with the penalty, and certify those very weights, with no test set."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import adlcert

digits = load_digits()
x, y = torch.tensor(digits.images, dtype=torch.float32) / 16, torch.tensor(digits.target)


def network():
    # With tens of thousands of examples, a hidden layer works too: nn.Linear(64, H), adlcert.Erf(), nn.Linear(H, 10).
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 10))


model = adlcert.initialise(network())
bound = adlcert.penalty(model, examples=len(x))
optimiser = torch.optim.Adam(model.parameters(), 0.02)
for rows in torch.randint(len(x), (700, 256), generator=torch.Generator().manual_seed(0)):
    optimiser.zero_grad()
    bound(x[rows], y[rows]).backward()
    optimiser.step()

certificate = adlcert.certify(network, (x, y), weights=model, method="estimator", effort="quick")
print(adlcert.verify(certificate, network, (x, y), weights=model.state_dict()))
