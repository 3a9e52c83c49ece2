"""A builder may neither draw what its weights leave out, nor fill tables from the script's data."""

import random

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import adlcert
from tests.common import blobs, quickly
from tests.soundness.common import coins, obstacles

pytestmark = pytest.mark.usefixtures("no_search", "brief")
X, Y = DATA = coins(100, 600)
LOADER = DataLoader(TensorDataset(X, Y), 50)
NAMES = [f"gene {number}" for number in range(600)]
PICKED = [NAMES[number] for number in X[Y == 1].mean(0).topk(200).indices]
TOP = X[Y == 1].mean(0).topk(6).indices


def train(model, data, **options):
    return adlcert.train(model, data, effort="quick", epochs=2, **options)


class Drawn(nn.Module):
    def __init__(self, draw):
        super().__init__()
        self.head = nn.Linear(6, 3)
        draw(self)

    def forward(self, x):
        return self.head(x * torch.as_tensor(self.held))


UNSAVED = {
    "permutation": lambda model: setattr(model, "held", torch.randperm(6)),
    "list": lambda model: setattr(model, "held", random.sample(range(6), 6)),
    "gains": lambda model: model.register_buffer("held", torch.randn(6), persistent=False),
}


@pytest.mark.parametrize("form", UNSAVED)
@pytest.mark.parametrize("command", [train, quickly])
def test_what_a_constructor_draws_must_be_saved(command, form):
    with pytest.raises(adlcert.InputError, match="state dict leaves out"):
        command(lambda: Drawn(UNSAVED[form]), blobs())


@pytest.mark.parametrize(
    "draw",
    [
        lambda model: model.register_buffer("held", torch.randperm(6)),
        lambda model: setattr(model, "held", nn.Parameter(torch.randn(6), requires_grad=False)),
    ],
)
def test_and_then_a_new_build_is_the_counted_network(draw, tmp_path):
    certificate = train(lambda: Drawn(draw), blobs(), save=tmp_path / "w.safetensors")
    adlcert.verify(certificate, lambda: Drawn(draw), blobs(), weights=tmp_path / "w.safetensors")
    (model := Drawn(draw)).load_state_dict(load_file(tmp_path / "w.safetensors"))
    torch.testing.assert_close(model(blobs()[0]), certificate.model(blobs()[0]))
    assert not obstacles(lambda: Drawn(draw), blobs())


class Prototype(nn.Module):
    def __init__(self, loader=()):
        super().__init__()
        self.head = nn.Linear(1, 2)
        self.register_buffer("mean", sum((x[y == 1].sum(0) for x, y in loader), torch.linspace(0, 1, 600)))

    def fitted(self):
        self.mean.copy_(self.of_data())
        return self

    @staticmethod
    def of_data():
        return X[Y == 1].mean(0)

    def forward(self, x):
        return self.head(x @ self.mean[:, None])


class Fitting(Prototype):
    def __init__(self):
        super().__init__()
        self.mean = self.of_data()


def enclosing(x, y):
    class Enclosed(Prototype):
        @staticmethod
        def of_data():
            return x[y == 1].mean(0)

    return Enclosed


ENCLOSED = enclosing(X, Y)


@pytest.mark.parametrize(
    "builder", [lambda: Prototype(LOADER), lambda: Prototype().fitted(), Fitting, lambda: ENCLOSED().fitted()]
)
def test_a_table_filled_from_the_scripts_data_is_no_constant(builder):
    assert train(builder, DATA).claim.terms.constants == {"mean": False}


def test_a_builder_may_ask_for_the_size_of_a_dataset_or_of_a_list_of_names():
    certificate = train(lambda: Prototype([] if len(LOADER.dataset) < len(NAMES) else None), DATA)
    assert certificate.claim.terms.constants == {"mean": True}


class Genes(nn.Linear):
    def __init__(self):
        super().__init__(200, 2)
        self.columns = [int(name.split()[1]) for name in PICKED]

    def forward(self, x):
        return super().forward(x[:, self.columns])


def test_columns_picked_by_name_are_not_free():
    assert "not paid for" in obstacles(Genes, DATA)


class Selector:
    def __init__(self, columns):
        self.columns = columns

    def __call__(self, x):
        return x[:, self.columns]


@pytest.mark.parametrize("preprocess", [lambda x: x[:, TOP], Selector(TOP), Selector(TOP).__call__])
def test_nor_may_the_preprocessing_read_the_scripts_tables(preprocess):
    with pytest.raises(adlcert.InputError, match="tables of the calling script"):
        train(lambda: nn.Linear(6, 2), DATA, preprocess=preprocess)
