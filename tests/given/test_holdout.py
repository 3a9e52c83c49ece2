"""`holdout` on every form of model."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import beta, binom, norm
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import adlcert
from tests.common import blobs, mlp, trained_mlp
from tests.given.common import NUMBERS, boosted, customers, pipeline
from tests.metrics.common import prices, quickly, screening, tags

pytestmark = pytest.mark.usefixtures("brief")
TEST = customers()
X, Y = (part.numpy() for part in blobs(seed=5))


def clopper_pearson(wrong, count, delta=0.05):
    return pytest.approx(beta.isf(delta, wrong + 1, count - wrong) + 5e-7, abs=5e-7)


def as_onnx(path, model, example=X[:1], **options):
    path.write_bytes(to_onnx(model, example, options=options or None).SerializeToString())
    return path


@pytest.mark.parametrize("build", [pipeline, boosted])
def test_a_model_with_predict(build, tmp_path):
    model = build()
    answers = model.predict(TEST[list(model.feature_names_in_)])
    answers = answers if build is pipeline else np.where(answers, "stays", "leaves")
    made, wrong = adlcert.holdout(model, TEST), (answers != TEST.outcome).sum()
    assert (made.bits, made.mistakes, made.bound) == (0, wrong, clopper_pearson(wrong, 800))
    assert "author's word" in " ".join(str(made).split())
    TEST.sample(frac=1, random_state=0).to_csv(path := tmp_path / "test.csv", index=False)
    assert adlcert.verify(made, build, path).verified
    assert np.array_equal(adlcert.predict(made, TEST.iloc[:, :-1]), answers)
    with pytest.raises(adlcert.ClaimRejected, match="model is not the certificate's"):
        adlcert.verify(made, build(21), TEST)
    with pytest.raises(adlcert.ClaimRejected, match="data is not the certificate's"):
        adlcert.verify(made, model, TEST.assign(age=TEST.age.where(TEST.index != 7, 1)))
    area = roc_auc_score(TEST.outcome, model.predict_proba(TEST[list(model.feature_names_in_)])[:, 1])
    assert area - 0.03 < adlcert.holdout(model, TEST, metrics="auc,error").metrics[0]["observed"] <= area


def test_the_command_line(run, tmp_path):
    TEST.to_csv("test.csv", index=False)
    pd.DataFrame({"prediction": pipeline().predict(TEST)}).to_csv("answers.csv", index=False)
    as_onnx(tmp_path / "m.onnx", LogisticRegression().fit(X, Y))
    cases = [
        ("--data test.csv --model tests.given.common:pipeline", "--data test.csv --model tests.given.common:longer"),
        ("--data test.csv --model tests.given.common:boosted", "--data test.csv --model tests.given.common:pipeline"),
        ("--data train.npz --model m.onnx", "--data train.npz --model nets.py:mlp"),
        ("--data train.npz --model nets.py:mlp --weights weights.safetensors", "--data train.npz --model nets.py:mlp"),
        ("--data test.csv --predictions answers.csv", "--data test.csv --predictions changed.csv"),
    ]
    pd.read_csv("answers.csv").replace({"prediction": {"x": "y"}}).iloc[::-1].to_csv("changed.csv", index=False)
    for given, changed in cases:
        status, out, err = run(f"holdout {given} --out c.json --report r.html --json")
        assert (status, json.loads(out)["bound"] < 0.4) == (0, True), err
        assert run(f"verify c.json {given}")[0] == 0
        assert run(f"verify c.json {changed}")[0] == 1
    assert "--predictions answers.csv" in (tmp_path / "r.html").read_text()
    (tmp_path / "m.pkl").write_bytes(b"never read")
    assert "never loads one" in run("holdout --data test.csv --model m.pkl --out c.json")[2]
    assert "`holdout`" in run("certify --data train.npz --model m.onnx --out c.json")[2]
    assert "`holdout`" in run("certify --data test.csv --model tests.given.common:pipeline --out c.json")[2]


@pytest.mark.parametrize("zipmap", [True, False])
def test_onnx_from_scikit_learn(zipmap, tmp_path):
    model = RandomForestClassifier(6, random_state=0).fit(*blobs())
    path = as_onnx(tmp_path / "m.onnx", model, zipmap=zipmap)
    made = adlcert.holdout(path, (X, Y), metrics="error,top-2-error")
    assert made.mistakes == (model.predict(X) != Y).sum()
    with pytest.raises(adlcert.ClaimRejected):
        adlcert.verify(made, as_onnx(path, model.set_params(random_state=1).fit(*blobs())), (X, Y))


def test_onnx_with_an_input_for_each_column(tmp_path):
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OneHotEncoder

    table = TEST.dropna().astype({"age": "float32", "income": "float32", "town": object})
    columns = make_column_transformer((OneHotEncoder(), ["town"]), (StandardScaler(), NUMBERS))
    model = make_pipeline(columns, LogisticRegression()).fit(table.iloc[:, :-1], table.outcome)
    made = adlcert.holdout(as_onnx(tmp_path / "m.onnx", model, table.iloc[:1, :-1]), table)
    assert made.mistakes == (model.predict(table) != table.outcome).sum()


def test_onnx_from_export(tmp_path):
    trained = quickly(customers(seed=1))
    adlcert.export(trained, out=tmp_path / "m.onnx")
    assert adlcert.holdout(tmp_path / "m.onnx", TEST).mistakes == (trained.model.predict(TEST) != TEST.outcome).sum()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_network_may_hold_anything_but_must_answer_one_input_at_a_time():
    class Tuned(nn.Module):
        def __init__(self, inner, mixes=0):
            super().__init__()
            self.inner, self.offsets, self.mixes = inner, np.linspace(0, 0.3, 300), mixes

        def forward(self, x):
            return self.inner(x - self.mixes * x.mean(0)) + torch.tensor(self.offsets[::100]).float()

    model = Tuned(trained_mlp())
    made, wrong = adlcert.holdout(model, (X, Y)), int((model(torch.tensor(X)).argmax(1).numpy() != Y).sum())
    assert made.bound == clopper_pearson(wrong, 400)
    model.offsets = model.offsets + np.arange(300) / 3000
    with pytest.raises(adlcert.ClaimRejected, match="model is not"):
        adlcert.verify(made, model, (X, Y))
    with pytest.raises(adlcert.InputError, match="rest of the batch"):
        adlcert.holdout(Tuned(trained_mlp(), 1), (X, Y))
    assert adlcert.holdout(torch.jit.script(trained_mlp()), (X, Y)).mistakes < 40
    assert "No weights were given" in " ".join(adlcert.holdout(mlp, (X, Y)).decisions)


class Answering:
    def __init__(self, predict):
        self.predict = predict


@pytest.mark.parametrize(
    "predict",
    [
        lambda x: (x - x.mean(0))[:, :3].argmax(1),
        lambda x: np.random.default_rng().integers(3, size=len(x)),
        lambda x: Y[: len(x)],
    ],
)
def test_answers_that_depend_on_more_than_the_input_are_refused(predict):
    with pytest.raises(adlcert.InputError, match="different outputs"):
        adlcert.holdout(Answering(predict), (X, Y))


def test_an_answer_that_is_no_class_is_wrong():
    model = Answering(lambda x: np.where(x[:, 5] > 1, 7, x[:, :3].argmax(1)))
    assert adlcert.holdout(model, (X, Y)).mistakes == (model.predict(X) != Y).sum()


def test_texts_regression_and_several_labels():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(list("abcdefghij"), 9)).replace(" ", "x ") + "x" for _ in range(300)]
    labels = ["many" if text.count("a") > 1 else "few" for text in texts]
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts[:100], labels[:100])
    wrong = (model.predict(texts[100:]) != labels[100:]).sum()
    for data in (texts[100:], labels[100:]), pd.DataFrame({"text": texts[100:], "label": labels[100:]}):
        assert adlcert.holdout(model, data).mistakes == wrong
    table, line = prices(seed=1), LinearRegression().fit(prices().iloc[:, :3], prices().price)
    made = adlcert.holdout(line, table, metrics="mae", cap=30_000)
    assert made.metrics[0]["observed"] == pytest.approx(np.abs(line.predict(table.iloc[:, :3]) - table.price).mean())
    line.intercept_ += 30
    with pytest.raises(adlcert.ClaimRejected, match="model is not"):
        adlcert.verify(made, line, table)
    forest = RandomForestClassifier(5, random_state=0).fit(tags().iloc[:, :3], tags()[["red", "big"]].astype(int))
    assert adlcert.holdout(forest, tags(seed=1), metrics="hamming", label=["red", "big"]).bound < 0.05


def test_every_form_of_predictions_gives_one_count(tmp_path):
    chances = pipeline().predict_proba(TEST)
    answers = np.where(chances[:, 1] > 0.5, "stays", "leaves")
    files = {
        "bare.csv": "\n".join(answers),
        "headed.csv": "guess\n" + "\n".join(answers),
        "numbers.txt": "\n".join(map(str, chances.argmax(1))),
        "chance.csv": "p\n" + "\n".join(map(str, chances[:, 1])),
        "named.csv": pd.DataFrame(chances[:, ::-1], columns=["p_stays", "p_leaves"]).to_csv(),
        "beside.csv": TEST.assign(prediction=answers).to_csv(index=False),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    np.save(tmp_path / "logits.npy", np.log(chances) + 3)
    forms = [answers, list(answers), pd.Series(answers), chances, *tmp_path.iterdir()]
    found = {str(form)[-12:]: adlcert.holdout(data=TEST, predictions=form).mistakes for form in forms}
    assert found == dict.fromkeys(found, (answers != TEST.outcome).sum())
    both = tmp_path / "beside.csv"
    assert adlcert.holdout(data=both, predictions=both).mistakes in found.values()
    with pytest.raises(adlcert.InputError, match="800 examples"):
        adlcert.holdout(data=TEST, predictions=answers[1:])


def test_a_threshold_is_applied_by_predict():
    table, fresh = screening(6000), screening(30_000, 1)
    model = LogisticRegression().fit(screening(seed=2).iloc[:, :3], screening(seed=2).result)
    made = adlcert.holdout(model, table, min_sensitivity=0.9, positive="ill")
    called = adlcert.predict(made, fresh) == "ill"
    assert np.array_equal(called, model.decision_function(fresh.iloc[:, :3]) < made.threshold)
    assert 0.9 <= made.bound < called[fresh.result == "ill"].mean() < 0.98
    assert adlcert.verify(made, model, table).verified


@pytest.mark.parametrize("rows", [800, 70_000])
def test_the_guards_read_a_test_set_of_any_size(rows):
    table, model = customers(rows), boosted()
    assert adlcert.holdout(model, table).bound < 0.4
    with pytest.raises(adlcert.InputError, match="repeats"):
        adlcert.holdout(model, pd.concat([table, table], ignore_index=True))
    with pytest.raises(adlcert.InputError, match="--group"):
        adlcert.holdout(model, table.assign(patient_id=np.arange(rows) // 5))
    assert adlcert.holdout(model, table.assign(patient_id=np.arange(rows) // 5), group="patient_id").groups == rows // 5


def test_the_best_of_many_models_is_calibrated_only_if_they_are_counted():
    def failures(tried):
        failed = 0
        for seed in range(40):
            rng = np.random.default_rng(seed)
            labels = rng.integers(2, size=100)
            answers = (2 * labels - 1 + rng.normal(size=(20, 100)) > 0).astype(int)
            best = answers[(answers != labels).sum(1).argmin()]
            failed += adlcert.holdout(data=labels, predictions=best, delta=0.2, tried=tried).bound < norm.cdf(-1)
        return failed

    assert failures(20) <= binom.ppf(0.999, 40, 0.2) < failures(1)


def test_a_converted_model_is_exported_with_predict():
    table = screening(800, share=0.4)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(table.iloc[:, :3], table.result)
    made = adlcert.certify(model, table, effort="quick")
    answers = adlcert.export(made, model).predict(table[["result", "c", "b", "a"]])
    assert made.mistakes - 3 <= (answers != table.result).sum() <= made.mistakes
    assert (
        made.original_confusion[0][0] == ((model.predict(table.iloc[:, :3]) == "ill") & (table.result == "ill")).sum()
    )
