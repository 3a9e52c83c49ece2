"""`predict` and ONNX give the certified network's answers, for every kind of claim."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import adlcert
from tests.builtin.common import customers, train
from tests.common import blobs, digits, mlp, quickly, trained_mlp
from tests.inputs.common import refused

pytestmark = pytest.mark.usefixtures("brief")
X, Y = blobs()
NAMES = np.array(["cat", "dog", "owl"])
TABLE = pd.DataFrame(X.numpy()).add_prefix("x").assign(label=NAMES[Y])


def onnx_outputs(path, **inputs):
    return onnxruntime.InferenceSession(path).run(["scores", "prediction"], inputs)


def test_a_decoded_claim_predicts_with_the_decoded_network_and_a_claim_about_weights_with_those(tmp_path):
    theirs, fresh = trained_mlp(), blobs(300, seed=1)[0]
    new = pd.DataFrame(fresh.numpy()).add_prefix("x").iloc[:, ::-1]
    certificate = quickly(mlp, TABLE, weights=theirs)
    certificate.save(path := tmp_path / "c.json")
    assert (adlcert.predict(path, new, model=mlp) == NAMES[certificate.model(fresh).argmax(1)]).all()

    quickly(mlp, TABLE, weights=theirs, unlabeled=fresh).save(path)
    assert (adlcert.predict(path, new, model=mlp, weights=theirs) == NAMES[theirs(fresh).argmax(1)]).all()
    with refused("not those of the certified network"):
        adlcert.predict(path, new, model=mlp, weights=mlp())
    with refused("Give --weights"):
        adlcert.predict(path, new, model=mlp)


def test_predictions_take_the_claims_preprocessing(tmp_path):
    certificate = adlcert.train(mlp, (X, Y), effort="quick", epochs=6, preprocess=torch.neg, save=tmp_path / "w")
    certificate.save(path := tmp_path / "c.json")
    assert (adlcert.predict(certificate, X) == certificate.model(-X).argmax(1).numpy()).all()
    with refused("with --preprocess"):
        adlcert.predict(path, X, model=mlp, weights=tmp_path / "w")


def test_onnx_for_a_table_takes_its_numbers_and_texts(tmp_path):
    certificate = train(customers(), epochs=6, save=(weights := tmp_path / "w"))
    certificate.save(path := tmp_path / "c.json")
    adlcert.export(path, weights=weights, out=(out := tmp_path / "model.onnx"))
    new = customers(50, seed=1).replace("gold", "platinum")
    cells = new[certificate.claim.reading.columns].assign(joined=(new.joined - pd.Timestamp(0)).dt.days)
    numbers = cells.apply(pd.to_numeric, errors="coerce").to_numpy(np.float32)
    scores, answers = onnx_outputs(out, numbers=numbers, texts=cells.to_numpy(str).astype(object))
    np.testing.assert_allclose(scores, certificate.model(new), atol=1e-4)
    assert (answers == certificate.model.predict(new)).all()
    assert str(adlcert.__path__[0]).encode() not in out.read_bytes()
    with refused("categories are missing"):
        adlcert.export(path, weights=load_file(weights), out=out)


@pytest.mark.parametrize("kind", ["bytes", "rows", "own"])
def test_onnx_takes_the_inputs_as_they_are_stored(kind, tmp_path):
    x, y = digits()[0][:200].mul(255).byte().numpy(), digits()[1][:200] + 1
    if kind == "own":
        certificate, inputs = adlcert.train(mlp, (X, Y), effort="quick", epochs=2), {"input": X.numpy()}
    elif kind == "rows":
        certificate, inputs = train((X, Y), epochs=2), {"numbers": X.where(X < 2, torch.nan).numpy()}
    else:
        certificate, inputs = train((x, y), epochs=2, dials={"width": 2}), {"input": x}
    adlcert.export(certificate, out=(out := tmp_path / "model.onnx"))
    assert (onnx_outputs(out, **inputs)[1] == adlcert.predict(certificate, *inputs.values())).all()
