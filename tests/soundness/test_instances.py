"""What a model learned outside its saved tensors is paid for or refused, and its settings cost little."""

import copy
import math
import pickle
from argparse import Namespace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import adlcert
from tests.common import blobs, quickly
from tests.soundness.common import coins, edited, obstacles

pytestmark = pytest.mark.usefixtures("no_search")
X, Y = DATA = coins(100, 600)
GAPS = X[Y == 1].mean(0) - X[Y == 0].mean(0)
BEST = GAPS.topk(200).indices.tolist()
UNPAID = "not paid for"


def certified(model, data=DATA, **options):
    return quickly(model, data, allow_chance=True, **options)


class Columns(nn.Module):
    def __init__(self, held=(0, 1), find=lambda held: held):
        super().__init__()
        self.held, self.find, self.head = held, find, nn.Linear(1, 2)

    def forward(self, x):
        return self.head(x[:, list(self.find(self.held))].mean(1, keepdim=True))


HIDING_PLACES = {
    "list": (BEST, lambda held: held),
    "keys": (dict.fromkeys(BEST), lambda held: held),
    "text": (" ".join(map(str, BEST)), lambda held: map(int, held.split())),
    "setting": (Namespace(rate=0.1, columns=BEST), lambda held: held.columns),
    "entry": ({"rate": 0.1, "columns": BEST}, lambda held: held["columns"]),
    "closure": (None, lambda _, columns=BEST: columns),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_learned_python_values_are_refused_by_author_and_auditor(place):
    model = Columns(*HIDING_PLACES[place])
    assert UNPAID in obstacles(model, DATA)
    with pytest.raises(adlcert.ClaimRejected, match=UNPAID):
        adlcert.verify(certified(Columns), model, DATA)


def test_a_few_learned_values_are_paid_for_and_cannot_be_left_unpaid(tmp_path):
    model = Columns(BEST[:20])
    certificate = certified(model)
    assert certificate.claim.terms.instance_bits > math.log2(math.comb(600, 20))
    assert adlcert.verify(certificate, model, DATA).bound == certificate.bound
    with pytest.raises(adlcert.ClaimRejected, match=UNPAID):
        adlcert.verify(edited(certificate, tmp_path, instance_bits=0), model, DATA)


class Means(nn.Module):
    def __init__(self, means=None):
        super().__init__()
        self.register_buffer("means", torch.linspace(0, 1, 600) if means is None else means, persistent=False)
        self.head = nn.Linear(1, 2)

    def forward(self, x):
        return self.head(x @ self.means[:, None])


class MeansOfTheScript(Means):
    def __init__(self):
        super().__init__(X[Y == 1].mean(0))


def gaps():
    return GAPS


FITTED = Means(GAPS)
PICKLED = pickle.dumps(FITTED)
HANDED_OVER = {
    "instance": FITTED,
    "returned": lambda: FITTED,
    "copied": lambda: copy.deepcopy(FITTED),
    "unpickled": lambda: pickle.loads(PICKLED),
    "argument": lambda: Means(GAPS),
    "partial": partial(Means, GAPS),
    "helper": lambda: Means(gaps()),
    "class": MeansOfTheScript,
    "instance of that class": MeansOfTheScript(),
}


@pytest.mark.parametrize("form", HANDED_OVER)
def test_a_fitted_tensor_is_not_a_constant_of_the_code(form):
    assert certified(HANDED_OVER[form]).claim.terms.constants == {"means": False}
    with pytest.raises(adlcert.InputError, match="not built afresh"):
        adlcert.verify(certified(Means), HANDED_OVER[form], DATA)


@pytest.mark.parametrize("model", [Means, Means(), lambda: Means(torch.linspace(0, len(set(Y.tolist())), X.shape[1]))])
def test_a_computed_tensor_is(model):
    assert certified(model).claim.terms.constants == {"means": True}


def test_a_tensor_that_a_builder_loads_from_a_file_is_not(tmp_path):
    torch.save(GAPS, tmp_path / "gaps.pt")
    np.save(tmp_path / "gaps.npy", GAPS)
    for load in (lambda: torch.load(tmp_path / "gaps.pt"), lambda: torch.from_numpy(np.load(tmp_path / "gaps.npy"))):
        assert certified(lambda load=load: Means(load())).claim.terms.constants == {"means": False}
    assert certified(lambda: Means(torch.from_numpy(np.hanning(600)))).claim.terms.constants == {"means": True}


class ColumnsOfTheScript(Columns):
    def forward(self, x):
        return self.head(x[:, BEST].mean(1, keepdim=True))


class ColumnsOfTheClass(Columns):
    columns = BEST

    def forward(self, x):
        return self.head(x[:, self.columns].mean(1, keepdim=True))


class ColumnsOfAMethod(Columns):
    def __init__(self):
        super().__init__()
        self.choose()

    def choose(self):
        self.held = BEST


@pytest.mark.parametrize(
    "model",
    [ColumnsOfTheScript, ColumnsOfTheClass, ColumnsOfAMethod, lambda: Columns(BEST), Columns(find=lambda _: BEST)],
)
def test_code_that_reads_the_scripts_tables_is_not_fresh(model):
    assert UNPAID in obstacles(model, DATA)


VOCABULARY, CALLS = {f"word {number}": number for number in range(100)} | {"<pad>": 0}, [0.5] * 100
SCRIPT = Namespace(scale=2.0, data=X)


def test_code_may_use_the_scripts_sizes_and_single_entries():
    class Padded(nn.Linear):
        def __init__(self):
            super().__init__(SCRIPT.data.shape[1], int(Y.max()) + 1)

        def forward(self, x):
            CALLS.append(0.5)
            return super().forward(x * (x != VOCABULARY["<pad>"])) * SCRIPT.scale / len(VOCABULARY)

    assert certified(Padded).claim.terms.instance_bits == 0


def test_a_librarys_layer_does_not_vouch_for_the_table_that_it_was_given():
    class Scaled(nn.Module):
        __module__ = "torch.transforms"

        def __init__(self, gains):
            super().__init__()
            self.gains = gains

        def forward(self, x):
            return x * self.gains

    assert certified(nn.Sequential(Scaled(GAPS), nn.Linear(600, 2))).claim.terms.constants == {"0.gains": False}


def test_a_short_list_from_the_script_is_paid_for():
    few = BEST[:8]
    assert certified(lambda: Columns(few)).claim.terms.instance_bits > math.log2(math.comb(600, 8))


class Positions(nn.Module):
    def __init__(self, width, length=50):
        super().__init__()
        self.register_buffer("table", (torch.arange(length)[:, None] / 100 ** (torch.arange(width) / width)).sin())

    def forward(self, x):
        return x + self.table[: x.shape[1]]


class Ordinary(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config, self.history, self.width = config, [], config.width
        self.positions, self.head = Positions(config.width), nn.utils.spectral_norm(nn.Linear(6, 3))
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]))

    def forward(self, x):
        x = self.positions(x.view(len(x), -1, self.width) - self.mean).flatten(1)
        return self.head(nn.functional.dropout(x.relu() if self.config.relu else x, self.config.dropout, self.training))


def test_an_ordinary_model_keeps_its_constants_and_verifies_in_either_form():
    def make():
        return Ordinary(Namespace(width=3, relu=True, dropout=0.1, rate=3e-4, notes="a long remark " * 50))

    model = make()
    model.history += torch.rand(500).tolist()
    for author, auditor in [(model, make), (make, model)]:
        certificate = certified(author, blobs())
        terms = adlcert.verify(certificate, auditor, blobs()).claim.terms
        assert [name for name, built in terms.constants.items() if built] == ["mean", "positions.table"]
        assert terms.instance_bits < 48
