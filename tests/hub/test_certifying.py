"""From a published model or a split to a verified certificate, and to the network that it is about."""

import json
import runpy
from pathlib import Path

import pytest
import torch
import transformers as hf
from PIL import Image
from scipy.stats import beta
from torch import nn
from typer.testing import CliRunner

import adlcert
from adlcert.cli import app
from adlcert.methods.decoded import hyperparameters, search
from adlcert.methods.decoded.frozen import Cut
from tests.hub.common import image_processor, pictures, reviews, scores_of, shaken, subject_of
from tests.inputs.common import refused

pytestmark = pytest.mark.usefixtures("brief")
EXAMPLES = Path(__file__).parents[2] / "examples"
TEXTS = reviews()


def tsv():
    Path("train.tsv").write_text("".join(f"{text}\t{label}\n" for text, label in zip(*TEXTS, strict=True)))
    return "train.tsv"


def test_the_commands_certify_verify_and_export_a_head(published, monkeypatch):
    def run(*arguments):
        outcome = CliRunner().invoke(app, [*arguments, "--model", f"hf:{published('bert')}", "--json"])
        assert outcome.exit_code == 0, outcome.output
        return json.loads(outcome.stdout)

    cuts, features = [], Cut.features
    monkeypatch.setattr(Cut, "features", lambda cut, *rest: cuts.append(cut.path) or features(cut, *rest))
    claim = run("certify", "--data", tsv(), "--pretrained", "--out", "text.json")
    assert cuts == ["probe"]
    assert claim["bound"] < 0.35
    assert run("verify", "text.json", "--data", "train.tsv")["bound"] <= claim["bound"]
    run("export", "text.json", "--out", "decoded.safetensors")
    decoded = subject_of(published("bert"), TEXTS, "decoded.safetensors")
    assert (scores_of(decoded).argmax(1) != decoded.sample.labels).sum() <= claim["mistakes"]
    moved = {name for name, tensor in decoded.weights.items() if not tensor.equal(decoded.reference[name])}
    assert {"probe.weight"} <= moved <= {"probe.weight", "probe.bias"}
    with refused("pooled hidden state"):
        adlcert.export("text.json", f"hf:{published('bert')}").as_transformers()


def test_published_weights_always_need_the_user_s_word(published):
    with refused("say so with --pretrained"):
        adlcert.certify(f"hf:{published('bert')}", TEXTS)


def test_other_published_weights_or_settings_are_rejected(published):
    name = f"hf:{published('roberta')}"
    certificate = adlcert.certify(name, TEXTS, pretrained=True)
    shaken(hf.AutoModel.from_pretrained(published("roberta"))).save_pretrained("updated")
    hf.AutoTokenizer.from_pretrained(published("roberta")).save_pretrained("updated")
    with pytest.raises(adlcert.ClaimRejected, match="The reference is not the certificate's"):
        adlcert.verify(certificate, "hf:updated", TEXTS)
    with pytest.raises(adlcert.ClaimRejected, match="The author's model arguments"):
        adlcert.verify(certificate, name, TEXTS, model_arguments={"max_length": 16})


def test_a_fine_tuned_instance_is_covered_with_unlabeled_texts(on_the_hub):
    torch.manual_seed(0)
    model = hf.AutoModelForSequenceClassification.from_pretrained(on_the_hub)
    inputs = hf.AutoTokenizer.from_pretrained(on_the_hub)(TEXTS[0], padding=True, return_tensors="pt")
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(20):
        optimiser.zero_grad()
        model(**inputs, labels=torch.tensor(TEXTS[1])).loss.backward()
        optimiser.step()
    fresh = reviews(100, seed=1)[0]
    certificate = adlcert.certify(model, TEXTS, pretrained=True, unlabeled=fresh, test=reviews(40, seed=2))
    assert (certificate.claim.covers, certificate.claim.bound < 0.5) == ("original", True)
    model.save_pretrained("tuned")
    adlcert.verify(certificate, f"hf:{on_the_hub}", TEXTS, weights="tuned", unlabeled=fresh)
    assert adlcert.export(certificate, model).probe.weight.any()


def test_a_thorough_search_also_moves_the_body_and_keeps_the_better_message(published, monkeypatch):
    short = hyperparameters.Hyperparameters(batch=32, shaping_steps=48, coding_steps=16)
    monkeypatch.setattr(search, "attempts_for", lambda *_: [short])
    name, arguments = f"hf:{published('bert')}", {"pretrained": True, "model_arguments": {"pooling": "own"}}
    head, more = (adlcert.certify(name, TEXTS, effort=how, **arguments) for how in ("normal", "thorough"))
    assert more.claim.bound <= head.claim.bound
    assert "trunk.bert.pooler.dense.bias" in adlcert.check(name, TEXTS, effort="thorough", **arguments).described


@pytest.mark.parametrize("tried", [1, 5])
def test_a_reference_that_needs_no_change_gets_the_hold_out_bound(tried):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(400, 2, generator=generator)
    x[:, 0] += x[:, 0].sign()
    y = ((x[:, 0] > 0) ^ (torch.arange(400) < 20)).long()  # the reference makes exactly 20 mistakes
    model = nn.Linear(2, 2, bias=False)
    model.weight.data = torch.tensor([[-1.0, 0], [1, 0]])
    claim = adlcert.certify(model, (x, y), reference=model, pretrained=True, tried=tried).claim
    assert (claim.bits, claim.mistakes, claim.terms.constants) == (3, 20, {})
    assert 0 <= claim.bound - beta.isf(0.05 / 8 / tried, 21, 380) < 1e-6


def test_a_fine_tuned_reference_costs_no_further_bit(published):
    shaken(hf.AutoModelForSequenceClassification.from_pretrained(published("bert"))).save_pretrained("tuned")
    subject = subject_of(published("bert"), TEXTS, "tuned", reference="tuned", pooling="own")
    assert not subject.terms.constants
    torch.testing.assert_close(subject.reference, subject.weights, atol=0, rtol=0)


def test_the_text_example(published, capsys):
    runpy.run_path(EXAMPLES / "pretrained_text.py")["main"](tsv(), published("bert"))
    assert "a great film: " in capsys.readouterr().out


def test_the_image_example_saves_the_certified_network(published):
    images, labels = pictures()
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path(f"images/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"images/{label}/{number}.png")
    runpy.run_path(EXAMPLES / "pretrained_images.py")["main"]("images", "3", published("resnet"))
    sizes = {"size": {"shortest_edge": 120}, "crop_size": {"height": 96, "width": 96}}
    inputs = image_processor()(list(map(Image.fromarray, images)), return_tensors="pt", **sizes)
    answers = hf.AutoModelForImageClassification.from_pretrained("certified-model")(**inputs).logits.argmax(1)
    assert (answers.numpy() != labels).sum() <= json.loads(Path("images.json").read_text())["mistakes"] < 40


def test_the_split_example():
    with torch.random.fork_rng():
        assert runpy.run_path(EXAMPLES / "split_reference.py")["certificate"].claim.bound < 0.07


@pytest.mark.parametrize("outputs", [1, 2, 5])
def test_a_large_mean_in_the_features_costs_a_new_head_little(outputs):
    generator = torch.Generator().manual_seed(0)
    y = torch.arange(1000) % max(2, outputs)
    x = torch.randn(1000, 32, generator=generator) + torch.randn(5, 32, generator=generator)[y]
    model = nn.Sequential(nn.Identity(), nn.Linear(32, outputs))
    zeros = {name: torch.zeros_like(tensor) for name, tensor in model.state_dict().items()}
    near, far = (
        adlcert.certify(lambda: model, (x + shift, y), reference=zeros, pretrained=True).claim.bound for shift in (0, 5)
    )
    assert far < near + 0.06 < 0.3
