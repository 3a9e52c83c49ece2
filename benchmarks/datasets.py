"""MNIST and Fashion-MNIST from a folder, which holds the four published IDX files or `*-train.npz` and `*-test.npz`."""

import gzip
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor


def load(folder: Path, split: Literal["train", "test"] = "train") -> tuple[Tensor, Tensor]:
    """Float images of shape (n, 1, 28, 28) in [0, 1], and their labels."""
    for archive in folder.glob(f"*-{split}.npz"):
        arrays = np.load(archive)
        x, y = arrays["x"], arrays["y"]
        break
    else:
        stem = "train" if split == "train" else "t10k"
        x = np.frombuffer(gzip.decompress((folder / f"{stem}-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
        y = np.frombuffer(gzip.decompress((folder / f"{stem}-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    return torch.tensor(x).reshape(-1, 1, 28, 28) / 255, torch.tensor(y).long()


def save_arrays(folder: Path, split: Literal["train", "test"], destination: Path) -> Path:
    """The same examples as a user would hand them to the command line: bytes in an `.npz` file."""
    x, y = load(folder, split)
    np.savez(path := destination / f"{split}.npz", x=x[:, 0].mul(255).round().byte().numpy(), y=y.numpy())
    return path
