"""Fine-tuned weights, in each form, score as the transformers model that they were saved from."""

import peft
import pytest
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import load_file, save_file

import adlcert
from tests.hub.common import evidence_for, image_processor, pictures, reviews, scores_of, shaken, subject_of, tokenizer
from tests.inputs.common import everything, refused

TEXTS, IMAGES = reviews(24), pictures(20)


def fine_tuned(name, **changes):
    return shaken(hf.AutoModelForSequenceClassification.from_pretrained(name, pad_token_id=1, **changes))


def adapted(name, **settings):
    config = peft.LoraConfig(task_type="SEQ_CLS", r=2, target_modules=["query", "value"], **settings)
    return shaken(peft.get_peft_model(hf.AutoModelForSequenceClassification.from_pretrained(name), config))


def assert_scores_as(subject, model):
    expected = model(**tokenizer()(TEXTS[0], padding=True, return_tensors="pt")).logits
    torch.testing.assert_close(scores_of(subject), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("kind", "pooling"), [("bert", "mean"), ("roberta", "own"), ("gpt2", "mean")])
def test_a_saved_text_classifier(published, kind, pooling):
    (model := fine_tuned(published(kind))).save_pretrained("tuned", max_shard_size="4KB")
    assert_scores_as(subject_of(published(kind), TEXTS, "tuned", pooling=pooling), model)


@pytest.mark.parametrize("kind", ["resnet", "dinov2"])
def test_a_saved_image_classifier(published, kind):
    load = hf.AutoModelForImageClassification.from_pretrained
    (model := shaken(load(published(kind), num_labels=3, ignore_mismatched_sizes=True))).save_pretrained("tuned")
    expected = model(**image_processor()(list(map(Image.fromarray, IMAGES[0])), return_tensors="pt")).logits
    found = scores_of(subject_of(published(kind), IMAGES, "tuned", num_labels=3))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_model_and_a_wrapped_state_dict(published):
    model = fine_tuned(published("bert"))
    torch.save({"state_dict": {f"net._orig_mod.{key}": t for key, t in model.state_dict().items()}}, "lightning.ckpt")
    for weights in (model, "lightning.ckpt"):
        assert_scores_as(subject_of(published("bert"), TEXTS, weights), model)


def test_an_adapter_saved_or_in_memory(published):
    (model := adapted(published("roberta"))).save_pretrained("adapter")
    for weights in ("adapter", "adapter/adapter_model.safetensors", model):
        assert_scores_as(subject_of(published("roberta"), TEXTS, weights), model)
    saved = load_file(path := "adapter/adapter_model.safetensors")
    save_file({key.replace("model.roberta", "model._orig_mod.roberta"): t.clone() for key, t in saved.items()}, path)
    assert_scores_as(subject_of(published("roberta"), TEXTS, "adapter"), model)
    assert any("lora" in name for name in model.state_dict())  # the user's own is not merged


def test_the_tokenizer_and_configuration_of_a_fine_tuned_folder_are_not_read(published):
    model = fine_tuned(published("bert"))
    model.config.hidden_act = "tanh"
    model.save_pretrained("tuned")
    (fitted := tokenizer()).add_tokens(["great great"])
    fitted.save_pretrained("tuned")
    with_weights, without = subject_of(published("bert"), TEXTS, "tuned"), subject_of(published("bert"), TEXTS)
    torch.testing.assert_close(everything(with_weights.sample), everything(without.sample))
    torch.testing.assert_close(with_weights.reference, without.reference, atol=0, rtol=0)
    assert_scores_as(with_weights, model)  # which was built with the published activation


def test_checkpoints_that_do_not_fit_are_refused(published):
    fine_tuned(published("bert"), num_labels=3).save_pretrained("three")
    with refused(r"num_labels.*classifier.weight \(3, 16\) instead of \(2, 16\)"):
        subject_of(published("bert"), TEXTS, "three")
    with refused("missing: .*classifier"):
        subject_of(published("trained"), TEXTS, published("bert"))
    with refused("is also the published model"):
        subject_of(published("trained"), TEXTS, published("trained"))


def test_adapters_that_do_not_fit_are_refused(published):
    adapted(published("bert")).save_pretrained("adapter")
    with refused("does not hold bert.pooler.dense.weight, which loading drew at random"):
        subject_of(published("bert"), TEXTS, "adapter")
    with refused("adapter lacks .*classifier.dense.weight"):
        subject_of(published("roberta"), TEXTS, "adapter")
    adapted(published("roberta")).save_pretrained("other")
    with refused("Cannot read the adapter.*adapter keys"):
        peft.LoraConfig(task_type="SEQ_CLS", r=2, target_modules=["key"]).save_pretrained("other")
        subject_of(published("roberta"), TEXTS, "other")
    with refused("is an adapter. Name its base model"):
        subject_of("adapter", TEXTS)
    peft.LoraConfig(megatron_config={"any": 1}, megatron_core="absent_module").save_pretrained("adapter")
    with refused("would import a module that it names"):
        subject_of(published("bert"), TEXTS, "adapter")


@pytest.mark.parametrize("wrap", [lambda model: model, torch.nn.DataParallel])
def test_an_instance_has_the_published_weights_as_its_reference(on_the_hub, wrap):
    model = adapted(on_the_hub, modules_to_save=["pooler"])
    subject = evidence_for(wrap(model), TEXTS)
    assert_scores_as(subject, model)
    torch.testing.assert_close(subject.reference, subject_of(on_the_hub, TEXTS).reference, atol=0, rtol=0)
    assert "hf:tests/tiny" in subject.sample.assumptions[0]
    assert '"revision": "0123456789' in subject.sample.assumptions[0]


def test_an_instance_from_a_folder_is_never_its_own_reference(published):
    with refused("may hold weights that saw the sample"):
        adlcert.certify(fine_tuned(published("trained")), TEXTS, pretrained=True)
