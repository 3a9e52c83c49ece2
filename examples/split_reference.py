"""Train with your own loop on one part of the data, and certify on the rest. It takes a few seconds and no download.

The split rests on your word. `adlcert.train(make_model, (x, y))` is simpler, and its verifier checks the split.
"""

import torch
from sklearn.datasets import load_digits
from torch import nn

import adlcert


def make_model() -> nn.Module:
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))


torch.manual_seed(0)
pixels, labels = load_digits(return_X_y=True)
x, y = torch.tensor(pixels).float() / 16, torch.tensor(labels)

# 1. Split at random, before anything else. Nothing below may look at `rest` until the certificate does.
first, rest = torch.randperm(len(x)).tensor_split([len(x) * 2 // 3])

# 2. Train on the first part in any way, with as much tuning as you like.
model = make_model()
optimiser = torch.optim.Adam(model.parameters(), 0.01)
for _ in range(200):
    optimiser.zero_grad()
    nn.functional.cross_entropy(model(x[first]), y[first]).backward()
    optimiser.step()

# 3. Certify on the rest alone, with the trained weights as the reference.
reference = adlcert.snapshot(model)
certificate = adlcert.certify(make_model, (x[rest], y[rest]), reference=reference, pretrained=True, effort="quick")

# 4. An auditor needs the certificate, the reference and the rest.
print(adlcert.verify(certificate, make_model, (x[rest], y[rest]), reference=reference))
