import random
import sys
import warnings
from collections import namedtuple

import numpy as np
import pytest
import torch
from torch import nn

from adlcert.certificate.state import tensors
from adlcert.inputs.checkpoints.matching import read_checkpoint
from adlcert.inputs.model import read_network
from adlcert.inputs.models.architecture import read_architecture
from tests.inputs.common import GREY, LABELS, TOKENS, VECTORS, Ending, convolutional, everything, linear, read, refused

X = torch.from_numpy(VECTORS) / 20
SOURCE = """
from torch import nn

def build(width=2):
    print("building")
    return nn.Linear(4, width)

class Net(nn.Linear):
    def __init__(self, width):
        super().__init__(4, width)

def broken():
    return nn.Linear(4, 1 // 0)

class Fails(nn.Module):
    def forward(self, x):
        return x.no_such_method()
"""


@pytest.fixture
def nets(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "nets.py").write_text(SOURCE)
    return tmp_path / "nets.py"


@pytest.mark.parametrize("name", ["build", "Net"])
@pytest.mark.parametrize("arguments", ['{"width": 5}', {"width": 5}])
def test_a_function_or_class_in_a_file_is_built_with_its_arguments(nets, name, arguments, capsys):
    architecture = read_architecture(f"{nets}:{name}", arguments)
    assert architecture.built and architecture.module.weight.shape == (5, 4)
    assert capsys.readouterr().out == ""


def test_a_module_of_a_package_is_imported():
    assert read_architecture("torch.nn:Linear", '{"in_features": 2, "out_features": 3}').module.weight.shape == (3, 2)


@pytest.mark.parametrize("line", ["from sibling_sizes import WIDTH", "from .sibling_sizes import WIDTH"])
def test_a_file_imports_its_neighbours(nets, line):
    folder = nets.parent / "neighbourly"
    folder.mkdir()
    (folder / "__init__.py").touch()
    (folder / "sibling_sizes.py").write_text("WIDTH = 7")
    (folder / "random.py").write_text(f"{line}\nimport torch\nbuild = lambda: torch.nn.Linear(4, WIDTH)")
    assert read_architecture(f"{folder}/random.py:build").module.out_features == 7
    assert sys.modules["random"] is random


def test_an_error_in_the_users_file_comes_with_their_line(nets):
    with refused(r"nets.py, line 13: ZeroDivisionError.*1 // 0"):
        read_architecture(f"{nets}:broken")
    with refused(r"nets.py, line 17: AttributeError.*x.no_such_method\(\)"):
        read(f"{nets}:Fails", (VECTORS, LABELS))
    nets.write_text("x = 1\ndef oops(:\n")
    with refused(r"SyntaxError.*nets.py, line 2"):
        read_architecture(f"{nets}:oops")


@pytest.mark.parametrize(
    ("spec", "arguments", "message"),
    [
        ("{}", None, "Write file.py:name"),
        ("{}:biuld", None, "It defines: build, Net"),
        ("{}x.py:build", None, "does not exist"),
        ("{}:build", "width=3", "not JSON"),
        ("{}:build", "[3]", "JSON object"),
        ("{}:build", '{"depth": 3}', "unexpected keyword argument 'depth'"),
        ("builtins:dict", None, "gives a dict, not a model"),
    ],
)
def test_a_wrong_name_or_argument_is_explained(nets, spec, arguments, message):
    with refused(message):
        read_architecture(spec.format(nets), arguments)


def test_the_users_model_and_random_states_are_untouched():
    model = convolutional().double().train()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    states = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
    network, _ = read(model, (GREY, LABELS))
    read(
        lambda: nn.Sequential(nn.Flatten(), nn.LazyLinear(random.randint(3, 3) + int(np.random.rand()))), (GREY, LABELS)
    )
    assert network.module[0].weight.dtype == torch.float32 and not network.module.training
    assert not read_architecture(model).built
    network.module[0].weight.detach().zero_()
    assert model.training
    torch.testing.assert_close(dict(model.state_dict()), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), states[0]) and random.getstate() == states[2]
    assert np.array_equal(np.random.get_state()[1], states[1])


@pytest.mark.parametrize(
    ("finish", "probabilities"),
    [
        (lambda z: (z, "extra"), False),
        (lambda z: {"logits": z, "hidden": z[:, :1]}, False),
        (lambda z: namedtuple("Output", "loss logits")(None, z), False),
        (nn.LogSoftmax(1), False),
        (nn.Softmax(1), True),
        (lambda z: z.log_softmax(1).exp(), True),
        (lambda z: z.exp() / z.exp().sum(1, keepdim=True), True),
        (lambda z: {"probabilities": z[:, None].softmax(2).flatten(1)}, True),
    ],
)
def test_every_kind_of_output_scores_like_the_logits(finish, probabilities):
    model = Ending(finish).requires_grad_(False)
    with torch.inference_mode():
        network, _ = read(model, (X, LABELS))
    assert network.probabilities == probabilities
    torch.testing.assert_close(network.scores(X).log_softmax(1), model.layer(X).log_softmax(1))


@pytest.mark.parametrize("finish", [lambda z: z, lambda z: z[:, 0], torch.sigmoid, lambda z: z.sigmoid().squeeze(1)])
def test_one_output_is_decided_by_its_sign_or_by_a_half(finish):
    model = Ending(finish, outputs=1)
    network, sample = read(model, (X, LABELS % 2))
    assert sample.classes == ("0", "1")
    torch.testing.assert_close(network.scores(X).diff(), model.layer(X))


def test_logits_that_look_like_probabilities_are_still_logits():
    model = linear()
    nn.init.zeros_(model.weight), nn.init.constant_(model.bias, 1 / 3)
    assert not read(model, (X, LABELS))[0].probabilities
    assert not read(nn.Sequential(nn.Linear(4, 4), nn.Softmax(1), linear()), (X, LABELS))[0].probabilities


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Ending(nn.LogSigmoid(), outputs=1), "log-probability"),
        (Ending(lambda z: z.argmax(1)), "not one real score"),
        (Ending(lambda z: None), "must return a tensor"),
    ],
)
def test_an_output_that_is_no_score_is_refused(model, message):
    with refused(message):
        read(model, (X, LABELS % 2))


class Zoo(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(9, 4), nn.LSTM(4, 4, batch_first=True)
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        with warnings.catch_warnings(action="ignore"):
            old_style = nn.utils.weight_norm(nn.Linear(4, 4))
        self.body = nn.Sequential(
            *(nn.BatchNorm1d(4), nn.BatchNorm1d(4, affine=False), nn.LayerNorm(4), nn.GroupNorm(2, 4), nn.Dropout()),
            *(old_style, nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))),
            *(nn.Linear(4, 9), nn.Linear(9, 1).requires_grad_(False), nn.LazyLinear(3), nn.LazyBatchNorm1d()),
        )
        self.body[7].weight = self.embedding.weight

    def forward(self, tokens):
        states = self.lstm(self.embedding(tokens))[0]
        return self.body(self.attention(states, states, states)[0].mean(1))


def test_every_kind_of_layer_keeps_all_its_tensors(tmp_path):
    trained = Zoo()
    trained(torch.from_numpy(TOKENS))
    torch.save(trained.state_dict(), tmp_path / "zoo.pt")
    for model, source in ((Zoo, tmp_path / "zoo.pt"), (trained, trained)):
        network, sample = read(model, (TOKENS, LABELS))
        state = read_checkpoint(source, network.module)
        assert len(state) == len(trained.state_dict()) - 1  # two are tied
        torch.testing.assert_close(
            network.with_weights(state).scores(everything(sample)), trained.eval()(everything(sample))
        )


def test_without_data_lazy_layers_take_their_shapes_from_a_checkpoint():
    def lazy():
        return nn.Sequential(nn.LazyConv2d(2, 3), nn.LazyBatchNorm2d(), nn.ReLU(), nn.Flatten(), nn.LazyLinear(3))

    trained, images = convolutional().eval(), torch.rand(2, 1, 6, 6)
    with refused("lazy tensors 0.bias.*no shape"):
        read_network(read_architecture(lazy))
    network = read_network(read_architecture(lazy), trained.state_dict())
    torch.testing.assert_close(
        network.with_weights(read_checkpoint(trained, network.module)).scores(images), trained(images)
    )
    assert everything(read(lazy, (GREY, LABELS))[1]).shape == (12, 1, 6, 6)


def compiled_forward(model):
    model.forward = torch.compile(model.forward, backend="eager")
    return model


@pytest.fixture
def process_group():
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


@pytest.mark.parametrize(
    "wrap",
    [
        nn.DataParallel,
        lambda model: nn.parallel.DistributedDataParallel(model, init_sync=False),
        lambda model: torch.compile(nn.DataParallel(model), backend="eager"),
        compiled_forward,
    ],
)
def test_wrappers_are_removed_at_any_depth(wrap, process_group):
    inner = linear()
    wrapped = wrap(nn.Sequential(wrap(inner)))
    network, _ = read(wrapped, (X, LABELS))
    assert list(tensors(network.module)) == ["0.bias", "0.weight"]
    assert torch.equal(read_checkpoint(wrapped.state_dict(), network.module)["0.weight"], inner.weight)
    zeros = {name: torch.zeros_like(tensor) for name, tensor in tensors(network.module).items()}
    assert not network.with_weights(zeros).scores(X).any()


def test_weights_reached_through_a_closure_are_refused():
    outside = nn.Linear(3, 3)
    with refused("weights from outside"):
        read(Ending(lambda z: outside(z)), (X, LABELS))
