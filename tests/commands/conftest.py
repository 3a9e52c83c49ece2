import sys
from contextlib import chdir

import numpy as np
import pytest
from safetensors.torch import save_file

from adlcert.cli import main
from tests.common import blobs, trained_mlp

NETS = """
from torch import nn

def mlp():
    print("building")
    return nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))

class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU())
        self.block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4))
        self.head = nn.Linear(64, 3)

    def forward(self, x):
        x = self.stem(x)
        return self.head(nn.functional.avg_pool2d((x + self.block(x)).relu(), 2).flatten(1))
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    (tmp_path / "nets.py").write_text(NETS)
    np.savez(tmp_path / "train.npz", **dict(zip("xy", blobs(), strict=True)))
    save_file(trained_mlp().state_dict(), tmp_path / "weights.safetensors")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path.parent))

    def command(line):
        monkeypatch.setattr(sys, "argv", ["adlcert", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    with chdir(tmp_path):
        yield command
