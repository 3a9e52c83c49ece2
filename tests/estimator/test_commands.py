"""The estimator as users meet it."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import adlcert
from adlcert.cli import main
from adlcert.inputs.model import read_model, read_network
from tests.common import blobs, trained, trained_mlp
from tests.estimator.common import erf_network, estimated, filled

DATA = blobs(1000)


def with_penalty(model, x, y, steps=350, **options):
    bound, optimiser = adlcert.penalty(model, len(y), **options), torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(steps):
        optimiser.zero_grad()
        (guess := bound(x, y)).backward()
        optimiser.step()
    return model, guess.item()


def test_the_penalty_predicts_the_bound_and_lowers_it():
    model, guess = with_penalty(adlcert.initialise(erf_network()), *DATA, reference="builtin")
    ordinary = trained(adlcert.initialise(erf_network()), *DATA, steps=350)
    ours, theirs = (estimated(each, DATA, reference="builtin").bound for each in (model, ordinary))
    assert ours == pytest.approx(guess, abs=0.07)
    assert ours < theirs - 0.03


def test_the_penalty_leaves_the_model_and_the_random_state_alone():
    model = adlcert.initialise(nn.Sequential(nn.Dropout(), nn.Linear(6, 3))).train()
    before, state = adlcert.snapshot(model), torch.get_rng_state()
    bound = adlcert.penalty(model, 1000)
    (bound(*DATA) + bound(*DATA)).backward()
    assert all(parameter.grad.any() for parameter in model.parameters())
    assert model.training and torch.get_rng_state().equal(state)
    assert all(tensor.equal(before[name]) for name, tensor in adlcert.snapshot(model).items())


def test_the_penalty_refuses_bad_input():
    with pytest.raises(adlcert.InputError, match="relu"):
        adlcert.penalty(trained_mlp(), 1000)(*DATA)
    with pytest.raises(adlcert.InputError, match="from 0 to 2"):
        adlcert.penalty(erf_network(), 1000)(DATA[0], DATA[1] + 1)
    with pytest.raises(adlcert.InputError, match="whole training set"):
        adlcert.penalty(erf_network(), 0)


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = trained(adlcert.initialise(nn.Linear(6, 3)), *DATA)
    Path("net.py").write_text("import torch\ndef net():\n    return torch.nn.Linear(6, 3)\n")
    save_file(model.state_dict(), "w.safetensors")
    save_file({name: 2 * tensor for name, tensor in model.state_dict().items()}, "other.safetensors")
    np.savez("data.npz", x=DATA[0], y=DATA[1])

    def run(line):
        monkeypatch.setattr("sys.argv", ["adlcert", *line.split(), "--model", "net.py:net"])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, "".join(capsys.readouterr())

    options = "--data data.npz --weights w.safetensors"
    assert run(f"check {options} --method estimator")[0] == 0
    assert run(f"certify {options} --method estimator --effort quick --out c.json")[0] == 0
    status, output = run(f"verify c.json {options} --json")
    assert (status, json.loads(output)["covers"]) == (0, "original")
    assert json.loads(output)["bound"] < 0.4
    assert run("verify c.json --data data.npz --weights other.safetensors")[0] == 1
    for line, words in [("verify c.json --data data.npz", "--weights"), ("export c.json --out e.safetensors", "own")]:
        status, output = run(line)
        assert status == 2 and words in output


def test_the_same_seed_gives_the_same_certificate_and_a_test_set_gives_the_hold_out_bound():
    x, y = blobs(300, classes=2)
    model = trained(
        adlcert.initialise(nn.Sequential(nn.Linear(6, 1), nn.Sigmoid())),
        x,
        y[:, None].float(),
        loss=nn.functional.binary_cross_entropy,
    )
    first, second = estimated(model, (x, y)), estimated(model, (x, y), test=blobs(200, seed=1, classes=2))
    assert first.claim == second.claim and first.bound < 0.47
    assert [held.network for held in second.hold_outs] == ["original"]


def test_a_scikit_learn_pipeline_on_raw_columns():
    x, y = DATA[0].numpy() * [1, 100, 0.01, 1e4, 1, 1] + [0, 3000, 0, 0, 50, 0], DATA[1].numpy()
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(C=0.01)).fit(x, y)
    certificate = estimated(pipeline, (x, y))
    assert certificate.bound < 0.5
    assert adlcert.verify(certificate, pipeline, (x, y)).mistakes == (pipeline.predict(x) != y).sum()


def test_a_head_on_a_frozen_hugging_face_model():
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = transformers.BertForSequenceClassification(
        transformers.BertConfig(vocab_size=50, initializer_range=0.3, **sizes)
    ).eval()
    reference, inputs = adlcert.snapshot(model), {"input_ids": torch.randint(50, (2000, 6))}
    inputs["attention_mask"] = (torch.arange(6) < torch.randint(4, 7, (2000, 1))).long()
    pooled = model.bert(**inputs).pooler_output.detach()
    labels = (pooled[:, (widest := pooled.std(0).argmax())] > pooled[:, widest].median()).long()
    trained(model.classifier, pooled, labels, steps=100, rate=0.1)
    model.bert.requires_grad_(False)
    assert adlcert.penalty(model, 2000, reference=reference)(inputs, labels).requires_grad
    certificate = estimated(model, (inputs, labels), reference=reference, pretrained=True)
    assert adlcert.verify(certificate, model, (inputs, labels), reference=reference).bound < 0.5
    model.bert.pooler.dense.bias.data[0] += 1e-6
    with pytest.raises(adlcert.InputError, match="--unlabeled"):
        estimated(model, (inputs, labels), reference=reference, pretrained=True)


def test_a_head_on_a_published_model(tmp_path):
    pytest.importorskip("transformers")
    from tests.hub.common import publish, reviews

    publish("gpt2", tmp_path)
    name, texts = f"hf:{tmp_path}", reviews(100)
    network = read_network(read_model(name, None, has_reference=False)).module
    weights = adlcert.snapshot(network) | {"head.weight": filled(nn.Linear(16, 2)).weight.detach()}
    certificate = estimated(name, texts, weights=weights, pretrained=True, allow_chance=True)
    assert adlcert.verify(certificate, name, texts, weights=weights).claim.proof.nats > 0


def test_one_wild_example_costs_little_and_the_report_shows_the_information(tmp_path):
    model, x = trained(adlcert.initialise(nn.Linear(6, 3)), *DATA), DATA[0].clone()
    x[3, 0] = 1e30
    certificate = estimated(model, (x, DATA[1]))
    assert certificate.bound < 0.4
    certificate.report(page := tmp_path / "page.html")
    assert "Information in the weights" in page.read_text()


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (trained_mlp, {}, "relu.*--unlabeled"),
        (lambda: erf_network, {}, "Add --weights"),
        (lambda: trained(nn.Linear(6, 3), *DATA), {"unlabeled": blobs(50, seed=9)[0]}, "needs no unlabeled"),
    ],
)
def test_refusals_say_what_to_do(model, options, words):
    assert not adlcert.check(model(), DATA, method="estimator", **options)
    with pytest.raises(adlcert.InputError, match=words):
        estimated(model(), DATA, **options)


def test_the_example_beats_guessing():
    certificate = runpy.run_path(str(Path(__file__).parents[2] / "examples/train_for_estimator.py"))["certificate"]
    assert certificate.covers == "original"
    assert certificate.bound < certificate.setting.guessing_error
