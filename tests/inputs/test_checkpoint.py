import argparse
import collections
import copy
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file, save_model
from torch import nn
from torch.nn.utils import parametrizations, prune

from adlcert.inputs.checkpoints.matching import read_checkpoint
from adlcert.inputs.models.architecture import own_state, read_architecture
from tests.inputs.common import Touches, convolutional, refused

MODEL = convolutional()
STATE = dict(MODEL.state_dict())


class AttributeDict(dict):
    """As Lightning's hyperparameters."""


def prefixed(prefix, state=STATE):
    return {prefix + name: tensor for name, tensor in state.items()}


def optimizer_state():
    model = convolutional()
    return {"state": {0: {"exp_avg": model[0].weight}}, "param_groups": [{"lr": 0.1, "params": [0]}]}


def assert_reads(source, expected=STATE, model=None):
    torch.testing.assert_close(read_checkpoint(source, model or convolutional()), expected, rtol=0, atol=0)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="weights.pt", **options):
        torch.save(content, tmp_path / name, **options)
        return tmp_path / name

    return save


@pytest.mark.parametrize("suffix", ["pt", "pth", "bin", "ckpt"])
@pytest.mark.parametrize("zipped", [True, False])
def test_torch_files(saved, suffix, zipped):
    assert_reads(saved(MODEL.state_dict(), f"weights.{suffix}", _use_new_zipfile_serialization=zipped))


def test_safetensors_whole_and_sharded(tmp_path):
    save_file(STATE, tmp_path / "whole.safetensors")
    assert_reads(str(tmp_path / "whole.safetensors"))
    homes = {name: f"part-{name[0]}.safetensors" for name in STATE}
    for shard in set(homes.values()):
        save_file({name: STATE[name] for name in STATE if homes[name] == shard}, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": homes}))
    assert_reads(tmp_path / "model.safetensors.index.json")
    (tmp_path / "pytorch_model.bin.index.json").write_text("{}")
    assert_reads(tmp_path)
    (tmp_path / "part-1.safetensors").unlink()
    with refused("Cannot open .*part-1"):
        assert_reads(tmp_path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, save):
    save(tmp_path / "weights.npz", **{name: tensor.numpy() for name, tensor in STATE.items()})
    assert_reads(tmp_path / "weights.npz")


def test_a_mapping_or_a_module_is_copied():
    assert_reads(STATE)
    assert_reads(MODEL)
    read_checkpoint(STATE, MODEL)["0.weight"].zero_()
    assert MODEL[0].weight.any()


@pytest.mark.parametrize("key", ["state_dict", "model", "model_state_dict", "my_own_name"])
def test_state_nested_beside_an_optimizers(saved, key):
    assert_reads(saved({"epoch": 3, "loss": torch.tensor(0.1), "optimizer": optimizer_state(), key: STATE}))


@pytest.mark.parametrize("kind", [argparse.Namespace, AttributeDict])
def test_a_lightning_checkpoint(saved, kind):
    checkpoint = {
        "pytorch-lightning_version": "2.5.0",
        "state_dict": prefixed("model._orig_mod.") | {"criterion.weight": torch.ones(3)},
        "hyper_parameters": kind(lr=np.float64(0.1), root=Path("data"), sizes=np.arange(3), activation=nn.ReLU),
        "optimizer_states": [optimizer_state()],
        "callbacks": {"ModelCheckpoint": {"best_model_score": torch.tensor(0.2)}},
    }
    assert_reads(saved(checkpoint, "last.ckpt"))


def test_pickled_code_never_runs(saved, tmp_path):
    content = {"state_dict": STATE, "extra": Touches(tmp_path / "ran")}
    assert_reads(saved(content))
    assert_reads(saved(content, _use_new_zipfile_serialization=False))
    with refused("pickle protocol"):
        assert_reads(saved(content, pickle_protocol=4))
    assert not (tmp_path / "ran").exists()
    torch.load(saved(content), weights_only=False)["extra"].close()
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "module._orig_mod.", "net."])
def test_prefixes(prefix):
    assert_reads(prefixed(prefix))


@pytest.mark.parametrize("prefix", ["", "module."])
def test_wrappers_in_mid_name_and_a_layer_really_called_module(prefix):
    def build():
        model = nn.Linear(2, 2)
        model.module, model.features = nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 2))
        return model

    state = dict(build().state_dict())
    renamed = {name.replace("features.", "features.module."): tensor for name, tensor in state.items()}
    assert_reads(prefixed(prefix, renamed), state, build())


def test_saved_on_a_gpu(saved, tmp_path):
    with zipfile.ZipFile(saved(STATE)) as source, zipfile.ZipFile(tmp_path / "gpu.pt", "w") as target:
        for name in source.namelist():  # the device is a pickled string
            target.writestr(name, source.read(name).replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:7"))
    with pytest.raises(RuntimeError, match="CUDA"):
        torch.load(tmp_path / "gpu.pt")
    assert_reads(tmp_path / "gpu.pt")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions(saved, tmp_path, dtype):
    model = convolutional().to(dtype)
    path = saved(model.state_dict())
    save_file(model.state_dict(), tmp_path / "weights.safetensors")
    for source in (path, tmp_path / "weights.safetensors"):
        assert_reads(source, dict(model.float().state_dict()))


def test_tied_tensors(tmp_path):
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    weight = model[1].weight = model[0].weight
    save_model(model, tmp_path / "tied.safetensors")
    for source in (tmp_path / "tied.safetensors", {"0.weight": weight}, {"1.weight": weight}):
        assert_reads(source, {"0.weight": weight.detach()}, model)
    with refused("tied in the model but different.*0.weight"):
        read_checkpoint({"0.weight": weight, "1.weight": weight + 1}, model)


def test_unsaved_tensors_come_only_from_a_source_that_has_them():
    model = nn.Linear(1, 1, bias=False)
    model.register_buffer("mask", torch.tensor([-torch.inf]), persistent=False)
    model.mean = torch.ones(1)
    assert list(read_checkpoint(model.state_dict(), model)) == ["weight"]
    assert list(read_checkpoint(model, model)) == ["mask", "mean", "weight"]
    assert list(read_checkpoint(model, nn.Linear(1, 1, bias=False))) == ["weight"]


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("content", [MODEL, {"model": MODEL, "epoch": 1}])
def test_a_whole_pickled_model_is_refused_with_the_line_to_use(saved, content, zipped):
    with refused(r"whole pickled model.*torch.save\(model.state_dict\(\)"):
        assert_reads(saved(content, _use_new_zipfile_serialization=zipped))


def test_every_fault_is_named_at_once():
    state = STATE | {"9.weight": torch.ones(1), "4.bias": torch.ones(5), "0.bias": torch.tensor([0, torch.nan])}
    del state["1.running_var"]
    with refused("does not fit") as error:
        assert_reads(state)
    assert str(error.value).splitlines()[1:] == [
        "  missing: 1.running_var",
        "  not in the model: 9.weight",
        "  NaN or infinite: 0.bias",
        "  of another shape: 4.bias (5,) instead of (3,)",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (prefixed("model.") | prefixed("ema."), "more than once"),
        (prefixed("model.") | {"head.weight": torch.ones(1)}, "not in the model: head.weight"),
        ({"teacher": STATE, "student": STATE}, "several sets of tensors: teacher, student"),
        ({"epoch": 1}, "no tensors"),
        (list(STATE.values()), "holds a list"),
    ],
)
def test_an_unclear_checkpoint_is_refused(saved, content, message):
    with refused(message):
        assert_reads(saved(content))


@pytest.mark.parametrize(
    ("name", "save"),
    [("w.pt", torch.save), ("w.safetensors", save_file), ("w.npz", lambda state, path: np.savez(path, **state))],
)
def test_a_cut_off_file_or_a_pointer(tmp_path, name, save):
    path = tmp_path / name
    save(STATE, path)
    whole = path.read_bytes()
    for length in (20, len(whole) // 2, len(whole) - 30):
        path.write_bytes(whole[:length])
        with refused("cut off"):
            assert_reads(path)
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    with refused("git lfs pull"):
        assert_reads(path)


class Settings(dict):
    pass


@pytest.mark.parametrize("zipped", [True, False])
def test_any_container_may_stand_beside_the_weights(saved, zipped):
    beside = [Settings(a=1), collections.deque([1, 2]), collections.defaultdict(int, a=1), range(3), np.float64(1)]
    scores = {"accuracy": torch.ones(1)}
    for content in ({"nets": {"mine": STATE}, "more": beside, "scores": scores}, (STATE, optimizer_state(), beside)):
        assert_reads(saved(content, _use_new_zipfile_serialization=zipped))


def test_what_load_state_dict_accepts():
    assert_reads({f"net.{name}".encode(): tensor for name, tensor in STATE.items() if "num_batches" not in name})
    assert_reads(STATE | {"4.weight": STATE["4.weight"].to_sparse()})
    assert_reads(STATE | {"1.num_batches_tracked": torch.tensor([0])})
    model = parametrizations.weight_norm(nn.Linear(3, 2, bias=False))
    length, direction = model.state_dict().values()
    assert_reads({"weight_g": length, "weight_v": direction}, dict(model.state_dict()), model)


def test_no_tensor_of_the_model_passes_for_the_checkpoints():
    class Lenient(nn.Linear):
        def _load_from_state_dict(self, *_): ...

    with refused("missing: bias"):
        read_checkpoint({"weight": torch.ones(1, 1)}, Lenient(1, 1))


def pruned(model):
    prune.l1_unstructured(model[4], "weight", 0.5)
    return model


def profiled(model):
    for layer in model.modules():
        layer.register_buffer("total_ops", torch.zeros(1, dtype=torch.float64))
    return model


def normed(model):
    parametrizations.weight_norm(model[4]).parametrizations.weight.original0.data *= 2
    return model


@pytest.mark.parametrize("tool", [pruned, profiled, torch.optim.swa_utils.AveragedModel, normed])
def test_what_tools_leave_in_a_checkpoint_or_a_model(tool):
    model = tool(copy.deepcopy(MODEL))
    expected = STATE | {"4.weight": getattr(model, "module", model)[4].weight.detach()}
    for source in (model, prefixed("model.", model.state_dict())):
        torch.testing.assert_close(read_checkpoint(source, convolutional()), expected)
    if tool is not normed:
        torch.testing.assert_close(own_state(read_architecture(model).module), expected, rtol=0, atol=0)
        assert (
            read_architecture(model, format=1).module.state_dict().keys() == model.state_dict().keys() != STATE.keys()
        )
