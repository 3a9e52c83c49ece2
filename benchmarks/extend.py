"""An ordinary LeNet-5, trained on all of MNIST, gets its bound from `train` and the test images without their labels.

python -m benchmarks.extend MNIST_FOLDER
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from adlcert.report.document import percent_up
from benchmarks.datasets import load, save_arrays
from benchmarks.measure import run_adlcert
from benchmarks.nets import lenet
from benchmarks.train import show
from benchmarks.training import train

CERTIFICATE = Path(__file__).parent / "certificates" / "trained" / "mnist-lenet.json"


def main(folder: Path) -> None:
    torch.manual_seed(0)
    model, (images, labels) = train(lenet(), *load(folder)), load(folder, "test")
    with tempfile.TemporaryDirectory() as name:
        data, fresh = save_arrays(folder, "train", scratch := Path(name)), scratch / "fresh.npy"
        np.save(fresh, images[:, 0].mul(255).round().byte().numpy())
        save_file(model.state_dict(), weights := scratch / "lenet.safetensors")
        shared = ["--model", "benchmarks.replay_nets:lenet", "--data", data, "--unlabeled", fresh]
        shared += ["--other", "benchmarks.nets:lenet", "--other-weights", weights]
        made = run_adlcert("extend", CERTIFICATE, *shared, "--out", scratch / "other.json")
        error = float((model(images).argmax(1) != labels).float().mean())
        print(f"bound {percent_up(made.result['bound'])}, {made.result['unlabeled']}, test error {error:.2%}")
        show("extend", made)
        show("verify", run_adlcert("verify", scratch / "other.json", *shared))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
