"""A ResNet-18 whose 11 million weights have all been trained, certified at the quick effort.

python -m benchmarks.large MNIST_FOLDER WORK_FOLDER [EXAMPLES]
"""

import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

import adlcert
from adlcert.certificate.claim import message_of
from adlcert.certificate.formats.files import read_claim
from adlcert.certificate.proofs.decoded.message import read
from benchmarks.datasets import load
from benchmarks.norms import resnet18
from benchmarks.pretrained import certify_and_verify
from benchmarks.training import train

TRAINED_ON = 4096


def main(folder: Path, work: Path, examples: int = TRAINED_ON) -> None:
    work.mkdir(exist_ok=True)
    weights, data, out = (
        work / "resnet18.safetensors",
        work / f"mnist-{examples}.npz",
        work / f"resnet18-{examples}.json",
    )
    x, y = (part[:examples] for part in load(folder))
    x = nn.functional.pad(x, [2] * 4).expand(-1, 3, -1, -1)
    model = adlcert.initialise(resnet18())
    reference = adlcert.snapshot(model)
    if not data.exists():
        save_file(train(model, x[:TRAINED_ON], y[:TRAINED_ON], epochs=2).state_dict(), weights)
        np.savez_compressed(data, x=(x * 255).round().to(torch.uint8).numpy(), y=y.numpy())
    shared = ["--model", "benchmarks.norms:resnet18", "--reference", "builtin", "--data", data]
    certify_and_verify(out, shared, "--weights", weights, "--moving", "all", "--effort", "quick")
    claim = read_claim(out.read_bytes())
    parts = read(message_of(claim)[1], reference).parts
    print(f"The search moved all {len(list(model.parameters()))} parameter tensors; the message keeps {len(parts)}.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]), *map(int, sys.argv[3:]))
