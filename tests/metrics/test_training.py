"""Regression, several labels, groups and thresholds through `train`, `verify`, `predict` and `export`."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from torch import nn

import adlcert
from adlcert.certificate.proofs.replay import proof
from tests.metrics.common import by_name, edited, prices, quickly, screening, tags, visits

pytestmark = pytest.mark.usefixtures("brief")


def mlp(outputs=1, last=nn.Identity):
    return nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, outputs), last())


def in_onnx(made, table, folder):
    adlcert.export(made, out=folder / "m.onnx")
    session = onnxruntime.InferenceSession(folder / "m.onnx")
    return session.run(["prediction"], {session.get_inputs()[0].name: table[list("abc")].to_numpy(np.float32)})[0]


@pytest.mark.parametrize("model", [None, mlp])
def test_regression(model, tmp_path):
    prices().to_csv(path := tmp_path / "prices.csv", index=False)
    made, fresh = quickly(model, path, metrics=["mae", "rmse"], epochs=12, test=prices(500, 2)), prices(5000, 1)
    errors = np.abs(adlcert.predict(made, fresh, out=tmp_path / "out.csv") - fresh.price)
    assert 3900 < errors.mean() < made.bound < 16_000
    assert np.sqrt((errors**2).mean()) < made.metrics[1]["bound"]
    assert made.hold_out[0]["metrics"][0]["observed"] == pytest.approx(errors.mean(), rel=0.15)
    assert np.allclose(np.abs(pd.read_csv(tmp_path / "out.csv").prediction - fresh.price), errors)
    assert adlcert.verify(made, model, prices()).verified
    if model is None:
        assert np.allclose(np.abs(in_onnx(made, fresh, tmp_path) - fresh.price), errors, atol=1)
    made.report(tmp_path / "report.html")
    assert "mean absolute error" in (tmp_path / "report.html").read_text()


def test_the_cap_comes_from_the_seen_part_alone(monkeypatch):
    seen, replay = [], proof.ReplayProof._train
    monkeypatch.setattr(proof.ReplayProof, "_train", lambda *given: seen.append(given[3]) or replay(*given))
    made = quickly(prices(90), metrics="mae", epochs=1)
    assert made.metrics[0]["cap"] == float(f"{np.ptp(seen[0].labels.numpy()):.1e}")
    assert quickly(prices(90), metrics="mae", epochs=1, cap=70_000).bits > made.bits


@pytest.mark.parametrize("model", [None, lambda: mlp(3), lambda: mlp(3, nn.Sigmoid)])
def test_several_labels(model, tmp_path):
    made, fresh = quickly(model, tags(), metrics="hamming", label="red,big,old", epochs=12), tags(3000, 1)
    truth = np.c_[fresh.red, fresh.big, fresh.old == "yes"]
    answers = adlcert.predict(made, fresh[list("cab")], out=tmp_path / "out.csv")
    assert (answers != truth).mean() < made.bound < 0.1
    assert np.array_equal(pd.read_csv(tmp_path / "out.csv")[["red", "big", "old"]], answers)
    assert adlcert.verify(made, model, tags()).verified
    if model is None:
        assert (in_onnx(made, fresh, tmp_path) != answers).mean() < 1e-3


def test_asking_for_recall_weighs_the_classes():
    table = screening(share=0.04)
    plain, weighed = quickly(table), quickly(table, metrics="recall")
    assert weighed.recalls["ill"] > 0.7 > plain.recalls["ill"]


@pytest.mark.parametrize(("model", "positive"), [(None, "ill"), (mlp, "ill"), (lambda: mlp(2), "well")])
def test_a_threshold_is_paid_for_and_built_in(model, positive, tmp_path):
    table, fresh = screening(6000, share=0.2), screening(30_000, 1)
    made = quickly(model, table, min_sensitivity=0.9, positive=positive, epochs=2, save=tmp_path / "w.safetensors")
    made.save(path := tmp_path / "c.json")
    sensitivity, specificity = made.metrics
    called = adlcert.predict(path, fresh, model=model, weights=tmp_path / "w.safetensors") == positive
    assert 0.9 <= sensitivity["bound"] < min(0.93, called[fresh.result == positive].mean())
    assert 0.3 < specificity["bound"] < 1 - called[fresh.result != positive].mean()
    assert made.bits > quickly(model, table, metrics="sensitivity,specificity", epochs=2).bits
    assert adlcert.verify(path, model, table, weights=tmp_path / "w.safetensors").verified


def test_too_few_held_positives_are_refused_before_training(monkeypatch):
    monkeypatch.delattr(proof, "replay")
    with pytest.raises(adlcert.InputError, match="too few"):
        quickly(screening(1400), min_sensitivity=0.9, positive="ill")


def test_a_threshold_that_cannot_be_built_in_is_refused():
    with pytest.raises(adlcert.InputError, match="does not simply add"):
        quickly(lambda: mlp(1, nn.Tanh), screening(), min_sensitivity=0.8, positive="ill", epochs=1)


def test_patients_get_a_true_bound_and_never_lie_on_both_sides(tmp_path):
    table, fresh = visits(120, 10), visits(3000, 1, seed=1)
    with pytest.raises(adlcert.InputError, match="--group"):
        quickly(table)
    made = quickly(table, group="patient_id")
    error = (adlcert.predict(made, fresh) != fresh.label).mean()
    assert (made.groups, made.examples, made.seen) == (60, 600, 600)
    assert quickly(table, repeats=True).bound < error < made.bound
    renamed = table.sample(frac=1, random_state=0).assign(
        patient_id=lambda rows: "P" + (7 * rows.patient_id).astype(str)
    )
    assert adlcert.verify(made, renamed).verified
    inputs = table.drop(columns="patient_id")
    archive = {"x": inputs.iloc[:, :-1].to_numpy(), "y": table.label, "who": table.patient_id}
    assert quickly(inputs, group=table.patient_id).bound == quickly(archive, group="who").bound == made.bound
    with pytest.raises(adlcert.ClaimRejected):
        adlcert.verify(edited(made, tmp_path, lambda file: file["reading"].pop("group") and file.pop("groups")), table)


def test_groups_that_are_not_the_real_ones_are_refused():
    table = visits(120, 10).assign(visit=np.random.default_rng(0).permutation(1200) // 2)
    with pytest.raises(adlcert.InputError, match="patient_id"):
        quickly(table, group="visit")


def test_a_test_set_refutes_any_metric():
    with pytest.raises(adlcert.InputError, match=r"refutes.*mae"):
        quickly(prices(), metrics="mae", test=prices(300, 1).assign(price=lambda rows: rows.price + 60_000))
    flipped = screening(seed=1).assign(a=lambda rows: rows.a - 3 * (rows.result == "ill"))
    with pytest.raises(adlcert.InputError, match=r"refutes.*recall of 'ill'"):
        quickly(screening(), metrics="recall", test=flipped)


def test_a_small_dependence_on_the_batch_counts_on_a_small_scale():
    class Leaking(nn.Linear):
        def forward(self, x):
            return 1e-4 * (super().forward(x) + x[:, :1].mean())

    table = prices().assign(price=lambda rows: rows.price * 1e-9)
    with pytest.raises(adlcert.InputError, match="rest of the batch"):
        quickly(lambda: Leaking(3, 1), table, metrics="mae")


def test_a_model_that_weighs_its_classes_is_not_guessing():
    model, table = nn.Linear(3, 1), screening(share=0.05)
    model.load_state_dict({"weight": torch.tensor([[-2.0, -1, 0]]), "bias": torch.tensor([1.5])})
    assert adlcert.check(model, table).error.error > 0.1
    assert adlcert.check(model, table)
    model.weight.data = torch.tensor([[0.0, 0, 2]])
    assert "--allow-chance" in adlcert.check(model, table).obstacles[0]


def test_a_list_in_a_column_of_texts_is_no_decimal_comma(tmp_path):
    rows = "".join(f'"{["1,2", "none of them", "all"][n % 3]}",{n % 7 + 1}.{n:03}\n' for n in range(1, 90))
    (path := tmp_path / "t.csv").write_text("picked,price\n" + rows)
    assert quickly(path, metrics="mae", epochs=1, repeats=True).guessing_error < 5


def test_ambiguous_or_missing_numbers_are_refused(tmp_path):
    (path := tmp_path / "t.csv").write_text("a\tprice\n" + "".join(f"{n}\t{n},250\n" for n in range(1, 50)))
    with pytest.raises(adlcert.InputError, match="thousands"):
        quickly(path, metrics="mae")
    with pytest.raises(adlcert.InputError, match="row 4, column price"):
        quickly(prices().assign(price=lambda rows: rows.price.mask(rows.index == 3)), metrics="mae")
    assert by_name(quickly(prices(60).round().astype(int), metrics="beyond-1e5", epochs=1)).keys() == {
        ("beyond-100000", None)
    }
