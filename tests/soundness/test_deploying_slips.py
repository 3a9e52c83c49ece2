"""What is deployed must be what was counted, even after a slip or an edit of the certificate's file."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import adlcert

QUICK = {"effort": "quick", "progress": False}


def examples(count=200, seed=0):
    x = np.random.default_rng(seed).normal(size=(count, 3)).astype(np.float32).round(4)
    return x, (x[:, 0] > 0).astype(int)


def edited(result, folder, edit):
    result.save(path := folder / "certificate.json")
    edit(fields := json.loads(path.read_text()))
    path.write_text(json.dumps(fields))
    return path


def with_sigmoid():
    return nn.Sequential(nn.Linear(3, 1), nn.Sigmoid())


def negated(x):
    return -x


class Signed(nn.Module):
    def __init__(self, sign=1, gain=1):
        super().__init__()
        self.factor = sign * gain

    def forward(self, x, signs=None):
        return self.factor * x[:, :1] * (1 if signs is None else signs)


@pytest.mark.parametrize("key", ["outputs", "preprocess"])
def test_a_file_cannot_omit_what_deploying_goes_by(tmp_path, key):
    result = adlcert.train(with_sigmoid, examples(), preprocess=negated, epochs=1, **QUICK)
    path = edited(result, tmp_path, lambda fields: fields["reading"].pop(key))
    with pytest.raises(adlcert.ClaimRejected, match="misstates"):
        adlcert.verify(path, with_sigmoid, examples(), preprocess=negated, progress=False)


def test_names_for_classes_that_the_data_only_numbers_are_unconfirmed(tmp_path):
    result = adlcert.train(examples(), epochs=1, **QUICK)
    path = edited(result, tmp_path, lambda fields: fields["reading"].update(classes=["one", "zero"]))
    assert "in its classes" in adlcert.verify(path, examples(), progress=False).assumed[-1]


def test_arguments_that_the_auditor_overrules_are_unconfirmed(tmp_path):
    result = adlcert.holdout(Signed, examples(), model_arguments={"sign": 1}, progress=False)
    path = edited(result, tmp_path, lambda fields: fields["reading"].update(model_arguments='{"sign": -1}'))
    verified = adlcert.verify(path, Signed, examples(), model_arguments={"sign": 1}, progress=False)
    assert "in its model arguments" in verified.assumed[-1]


def test_predict_keeps_the_recorded_arguments_that_are_not_given_again():
    x, y = examples()
    result = adlcert.holdout(Signed, (x, 1 - y), model_arguments={"sign": -1, "gain": 2}, progress=False)
    assert np.array_equal(adlcert.predict(result, x, model_arguments={"gain": 2}), 1 - y)


def with_signs(count, seed):
    x, _ = examples(count, seed)
    signs = np.random.default_rng(seed + 9).choice([-1, 1], (count, 1)).astype(np.float32)
    return x, signs, (x[:, 0] * signs[:, 0] > 0).astype(int)


def test_predict_passes_the_optional_inputs_that_were_counted():
    x, signs, y = with_signs(200, 0)
    assert np.array_equal(adlcert.predict(adlcert.holdout(Signed, (x, signs, y), progress=False), (x, signs)), y)


class Unsigned(nn.Module):
    def forward(self, x):
        return x[:, :1]


class Wayward(nn.Module):
    def forward(self, x, signs=None):
        return x[:, :1] if signs is None else -x[:, :1] * signs


@pytest.mark.parametrize(("other", "error"), [(Unsigned, 0.5), (Wayward, 1)])
def test_extend_compares_models_with_their_optional_inputs(other, error):
    data, unlabeled = with_signs(200, 0), with_signs(200, 1)[:2]
    result = adlcert.holdout(Signed, data, progress=False)
    assert adlcert.extend(result, Signed, data, unlabeled=unlabeled, other=other, progress=False).bound >= error


class Renamed(nn.Module):
    def forward(self, x, flips=None):
        return Wayward()(x, flips)


def test_extend_refuses_an_optional_input_of_another_name():
    data, unlabeled = with_signs(200, 0), with_signs(200, 1)[:2]
    result = adlcert.holdout(Signed, data, progress=False)
    with pytest.raises(adlcert.InputError, match="alike"):
        adlcert.extend(result, Signed, data, unlabeled=unlabeled, other=Renamed, progress=False)


def test_predict_needs_the_arguments_of_the_other_model(tmp_path):
    (x, y), negative = examples(), {"sign": -1}
    sources = {"unlabeled": examples(seed=1)[0], "other": Signed, "other_arguments": negative, "progress": False}
    result = adlcert.extend(adlcert.holdout(Signed, (x, y), progress=False), Signed, (x, y), **sources)
    result.save(path := tmp_path / "certificate.json")
    adlcert.verify(path, Signed, (x, y), **sources)
    assert np.array_equal(adlcert.predict(path, x, model=Signed, model_arguments=negative), 1 - y)
    with pytest.raises(adlcert.InputError, match="other-arguments"):
        adlcert.predict(path, x, model=Signed)


@pytest.mark.parametrize("counted_with", [True, False])
def test_extend_refuses_unlabeled_data_with_other_inputs(counted_with):
    (x, signs, y), (new, new_signs, _) = with_signs(200, 0), with_signs(200, 1)
    data, unlabeled = ((x, signs, y), new) if counted_with else (examples(), {"x": new, "signs": new_signs})
    result = adlcert.holdout(Signed, data, progress=False)
    with pytest.raises(adlcert.InputError, match=r"the (same )?inputs"):
        adlcert.extend(result, Signed, data, unlabeled=unlabeled, other=Wayward, progress=False)


@pytest.mark.parametrize("kept", [[0, 1, 2, 3, 4], [1, 2, 3, 4], [2, 3, 4]])
def test_a_bare_table_keeps_its_columns_without_its_labels_or_groups(tmp_path, kept):
    x, y = examples(300)
    table = pd.DataFrame(dict(enumerate([y, np.random.default_rng(1).integers(150, size=300), *x.T])))
    table.to_csv(old := tmp_path / "old.csv", header=False, index=False)
    table[kept].to_csv(new := tmp_path / "new.csv", header=False, index=False)
    result = adlcert.train(old, label="1", group="2", epochs=4, **QUICK)
    assert np.array_equal(answers := adlcert.predict(result, new), adlcert.predict(result, x)) and answers.any()


def test_a_bare_table_that_may_lack_either_is_refused(tmp_path):
    x, y = examples(300)
    table = pd.DataFrame(dict(enumerate([y, *x.T, np.random.default_rng(1).integers(150, size=300)])))
    table.to_csv(old := tmp_path / "old.csv", header=False, index=False)
    table[[0, 1, 2, 3]].to_csv(new := tmp_path / "new.csv", header=False, index=False)
    with pytest.raises(adlcert.InputError, match="either its labels or its groups"):
        adlcert.predict(adlcert.train(old, label="1", group="5", epochs=1, **QUICK), new)


def test_balanced_error_assumes_that_no_class_is_missing(tmp_path):
    result = adlcert.train(examples(), metrics="balanced-error", epochs=1, **QUICK)
    path = edited(result, tmp_path, lambda fields: fields.update(assumptions=[]))
    for each in result, adlcert.verify(path, examples(), progress=False):
        assert "Every class that can occur is among the examples." in each.assumed


def test_onnx_knows_the_usual_spellings_of_a_category(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    x, y = examples()
    table = pd.DataFrame({"town": np.array(["New York ", "Oslo"])[y], "size": x[:, 1], "label": y})
    result = adlcert.train(table, epochs=2, **QUICK)
    adlcert.export(result, out=tmp_path / "network.onnx")
    towns = ["new york", "New York", "NEW YORK", "New York ", "oslo", "Rome"]
    inputs = {"numbers": np.float32([[np.nan, 0]] * 6), "texts": np.array([[town, ""] for town in towns], object)}
    scores, _ = runtime.InferenceSession(str(tmp_path / "network.onnx")).run(None, inputs)
    assert torch.allclose(torch.from_numpy(scores), result.model(pd.DataFrame({"town": towns, "size": 0})), atol=1e-4)
