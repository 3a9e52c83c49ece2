"""`hf:NAME`: the reference, the preprocessing, and what is refused."""

import json
import shutil
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import adlcert
from adlcert.certificate.fingerprints import example_digests, of_tensors
from adlcert.certificate.reference import builtin_reference
from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.hub import loading
from adlcert.inputs.hub.settings import HubSettings
from adlcert.inputs.model import read_model
from adlcert.inputs.models.architecture import own_state
from tests.hub.common import WORDS, image_processor, pictures, reviews, shaken, subject_of, tokenizer
from tests.inputs.common import everything, refused

TEXTS, IMAGES = reviews(24), pictures(20)


def edited(folder, **changes):
    copy = shutil.copytree(folder, "edited")
    config = json.loads((folder / "config.json").read_text())
    with open(f"{copy}/config.json", "w") as file:  # noqa: PTH123
        json.dump(config | changes, file)
    return copy


def test_the_reference_is_the_published_body_with_a_fixed_pooler_and_zero_heads(published):
    subject = subject_of(published("bert"), TEXTS)
    reference = subject.reference
    assert (subject.terms.reference, subject.terms.constants) == ("given", {})
    for name, tensor in load_file(published("bert") / "model.safetensors").items():
        assert reference[f"trunk.bert.{name}"].equal(tensor)
    assert reference["trunk.bert.pooler.dense.weight"].equal(builtin_reference(torch.nn.Linear(16, 16))["weight"])
    assert not any(reference[f"{layer}.{kind}"].any() for layer in ("head", "probe") for kind in ("weight", "bias"))


@pytest.mark.parametrize("kind", ["bert", "roberta", "resnet"])
def test_the_reference_owes_nothing_to_the_random_state(published, kind):
    def fingerprint(seed):
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            return of_tensors(own_state(loading.load_published(str(published(kind)), HubSettings(num_labels=3))))

    assert fingerprint(1) == fingerprint(2)


def test_a_published_head_is_kept_unless_the_task_or_the_pooling_differs(published):
    def head(**arguments):
        return read_model(f"hf:{published('trained')}", arguments).module.head.weight

    assert head().equal(load_file(published("trained") / "model.safetensors")["classifier.weight"])
    assert not head(num_labels=3).any()
    assert not head(pooling="mean").any()


@pytest.mark.parametrize("kind", ["bert", "gpt2", "fnet"])
def test_a_text_has_the_same_fingerprint_and_scores_in_any_batch(published, kind):
    subject = subject_of(published(kind), TEXTS)
    sample, network = subject.sample, subject.architecture
    shaken(network.module)
    alone = [sample.take(row) for row in torch.arange(len(sample)).split(1)]
    assert example_digests(everything(sample)) == [example_digests(inputs)[0] for inputs in alone]
    with torch.no_grad():
        torch.testing.assert_close(network.scores(everything(sample)), torch.cat([network.scores(x) for x in alone]))


def test_pairs_are_tokenised_and_cut_as_the_tokenizer_does_it(published):
    texts, labels = TEXTS
    sample = subject_of(published("bert"), {"premise": texts, "hypothesis": texts[::-1], "label": labels}).sample
    expected = tokenizer()(texts, texts[::-1], truncation=True, padding="max_length", return_tensors="pt")
    torch.testing.assert_close(everything(sample), dict(expected))
    assert everything(subject_of(published("bert"), TEXTS, max_length=8).sample)["input_ids"].shape == (24, 8)


@pytest.mark.parametrize("first", [False, True])
def test_the_probe_reads_a_sentence_encoder_s_own_pooling(published, tmp_path, first):
    folder = shutil.copytree(published("bert"), tmp_path / "encoder")
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text(json.dumps({"pooling_mode_cls_token": first}))
    model, seen = read_model(f"hf:{folder}").module, []
    model.probe.register_forward_pre_hook(lambda _, given: seen.extend(given))
    model(**model.prepare(["a great film", "the plot and the cast"]))
    tokens = model.trunk.bert(torch.tensor([[WORDS.index(word) for word in ("[CLS]", "a", "great", "film", "[SEP]")]]))
    pooled = tokens[0][0, 0] if first else tokens[0][0].mean(0)
    torch.testing.assert_close(seen[0][0], pooled / pooled.norm())


def test_every_form_of_an_image_is_prepared_as_the_processor_does_it(published, tmp_path):
    images, labels = IMAGES
    order = labels.argsort(kind="stable")
    expected = image_processor()([Image.fromarray(image) for image in images[order]], return_tensors="pt").pixel_values
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (tmp_path / "images" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "images" / str(label) / f"{number:02}.png")
    records = [{"image": Image.fromarray(images[row]), "label": labels[row]} for row in order]
    arrays = [(images[order], labels[order]), (images[order].transpose(0, 3, 1, 2), labels[order])]
    for data in [tmp_path / "images", records, *arrays]:
        assert everything(subject_of(published("resnet"), data, num_labels=3).sample).equal(expected)


@pytest.mark.parametrize("kind", ["vit", "dinov2"])
def test_a_smaller_resolution_crops_the_same_share_of_images_of_any_size(published, kind):
    grey = [np.random.default_rng(side).integers(0, 256, (side, 30), dtype=np.uint8) for side in (20, 50)]
    subject = subject_of(published(kind), list(zip(grey, [0, 1], strict=True)), resolution=16)
    sizes = {"size": {"shortest_edge": 20}, "crop_size": {"height": 16, "width": 16}}
    expected = image_processor()([Image.fromarray(image) for image in grey], return_tensors="pt", **sizes)
    assert everything(subject.sample).equal(expected.pixel_values)


def test_a_layer_gives_the_probe_an_earlier_stage(published):
    probes = [read_model(f"hf:{published('resnet')}", {"layer": layer}).module.probe for layer in (1, -1)]
    assert [probe.in_features for probe in probes] == [8, 12]


def test_prepared_images_need_a_preprocessing_of_the_user_s_own(published):
    prepared = (torch.rand(4, 3, 32, 32, generator=torch.Generator()), [0, 1, 0, 1])
    with refused("float32 of shape.*--preprocess"):
        subject_of(published("vit"), prepared)
    sample = subject_of(published("vit"), prepared, options=DataOptions(preprocess=lambda x: x)).sample
    assert everything(sample).equal(prepared[0])


@pytest.mark.parametrize(
    ("kind", "data", "arguments", "message"),
    [
        ("resnet", IMAGES, {}, 'has 20 outputs, and the data has 3 classes.*"num_labels": 3'),
        ("vit", IMAGES, {}, "has 2 outputs, and the data has 3 classes"),
        ("resnet", IMAGES, {"max_length": 16}, "reads images, so it takes no max_length"),
        ("resnet", IMAGES, {"layer": 3}, "the layers 0 to 2"),
        ("bert", TEXTS, {"resolution": 32}, "reads text, so it takes no resolution"),
        ("bert", TEXTS, {"max_length": 64}, "at most 32 tokens"),
        ("bert", TEXTS, {"trust_remote_code": True}, "'trust_remote_code' is wrong"),
        ("bert", TEXTS, {"pooling": "own", "layer": 0}, "own head reads its last layer"),
        ("bert", (np.ones((2, 5), int), [0, 1]), {}, "give the raw texts"),
    ],
)
def test_settings_that_do_not_fit_are_refused(published, kind, data, arguments, message):
    with refused(message):
        subject_of(published(kind), data, **arguments)


def test_code_in_the_model_s_folder_never_runs(published, tmp_path):
    folder = edited(published("bert"), model_type="home_made", auto_map={"AutoConfig": "own.Config"})
    (tmp_path / folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with refused("code from its repository, which adlcert never runs"):
        read_model(f"hf:{folder}")
    assert not (tmp_path / "ran").exists()


def test_a_configuration_cannot_choose_the_attention_kernel(published):
    folder = edited(published("bert"), attn_implementation="a kernel", _attn_implementation="a kernel")
    assert read_model(f"hf:{folder}").module.trunk.config._attn_implementation == "sdpa"


def test_a_missing_model_tokenizer_or_package_is_named(published, tmp_path, monkeypatch):
    with refused("Cannot load hf:tests/absent"):
        read_model("hf:tests/absent")
    with refused("no tokenizer files"):
        bare = shutil.copytree(published("bert"), tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
        read_model(f"hf:{bare}")
    monkeypatch.setattr(loading, "find_spec", lambda package: None)
    with refused(r"pip install '\.\[hub\]'"):
        adlcert.certify(f"hf:{published('bert')}", TEXTS, pretrained=True)


def test_a_settings_file_that_cannot_be_asked_for_is_not_absent(on_the_hub, tmp_path):
    stated = read_model(f"hf:{on_the_hub}").published.arguments
    shutil.rmtree(tmp_path / "cache" / "models--tests--tiny" / ".no_exist")
    for arguments, file in [({}, "sentence_bert_config.json"), ({"max_length": 8}, "1_Pooling/config.json")]:
        with refused(f"Cannot ask the hub whether tests/tiny has {file}"):
            read_model(f"hf:{on_the_hub}", arguments)
    assert read_model(f"hf:{on_the_hub}", stated).published.arguments == stated


def test_a_mirrors_plain_404_means_absent(monkeypatch):
    def download(*_, **__):
        answer.response = SimpleNamespace(status_code=status)
        raise huggingface_hub.errors.LocalEntryNotFoundError("not found") from answer

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    answer, status = OSError(), 404
    assert loading._json_file("tests/tiny", "a.json", HubSettings()) == {}
    status = 503
    with refused("Cannot ask the hub"):
        loading._json_file("tests/tiny", "a.json", HubSettings())
