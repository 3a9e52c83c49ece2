"""`holdout` counts the mistakes that transformers itself makes with a fine-tuned folder."""

import numpy as np
import pytest
import torch
import transformers as hf
from scipy.stats import beta

import adlcert
from tests.hub.common import image_processor, pictures, reviews, shaken, tokenizer

NAMES = ["praise", "blame"]  # not in sorted order


def fine_tuned(published):
    """A folder whose answers vary, and those answers."""
    torch.manual_seed(1)  # for the new head; it leaves no near tie, which would count as a mistake
    load = hf.AutoModelForSequenceClassification.from_pretrained
    model = shaken(load(published("bert"), id2label=dict(enumerate(NAMES))))
    texts = list(dict.fromkeys(reviews()[0]))
    with torch.no_grad():
        batch = tokenizer()(texts, padding=True, return_tensors="pt")
        model.classifier.bias -= model(**batch).logits.mean(0)
        answers = model(**batch).logits.argmax(1).numpy()
    model.save_pretrained("tuned")
    tokenizer().save_pretrained("tuned")
    assert 0.2 < answers.mean() < 0.8
    return model, texts, answers


@pytest.mark.parametrize(("source", "names"), [("hf:tuned", NAMES), ("tuned", [0, 1])])
def test_the_bound_is_clopper_and_pearsons_for_the_folders_own_answers(published, source, names):
    _, texts, answers = fine_tuned(published)
    answers[:17] = 1 - answers[:17]
    data = (texts, [names[answer] for answer in answers])
    certificate = adlcert.holdout(source, data, progress=False)
    assert certificate.bound == pytest.approx(beta.ppf(0.95, 18, len(texts) - 17), abs=1e-6)
    assert adlcert.verify(certificate, source, data, progress=False).bound == certificate.bound


def test_a_folder_that_has_changed_is_rejected(published):
    model, texts, answers = fine_tuned(published)
    data = (texts, answers.tolist())
    certificate = adlcert.holdout("hf:tuned", data, progress=False)
    with torch.no_grad():
        model.bert.embeddings.word_embeddings.weight[12] += 1  # of a word that no text has
    model.save_pretrained("tuned")
    with pytest.raises(adlcert.ClaimRejected):
        adlcert.verify(certificate, "hf:tuned", data, progress=False)


def test_images_are_prepared_as_the_folder_says(published):
    torch.manual_seed(1)
    model = shaken(hf.AutoModelForImageClassification.from_pretrained(published("vit"), num_labels=3))
    images = pictures()[0]
    with torch.no_grad():
        batch = image_processor()(list(images), return_tensors="pt")
        model.classifier.bias -= model(**batch).logits.mean(0)
        best = model(**batch).logits.topk(2)
    clear = (best.values[:, 0] - best.values[:, 1] > 0.02).numpy()
    images, answers = images[clear], best.indices[clear, 0].numpy()
    model.save_pretrained("tuned")
    image_processor().save_pretrained("tuned")
    answers[:9] = (answers[:9] + 1) % 3
    assert len(np.unique(answers)) == 3
    certificate = adlcert.holdout("hf:tuned", (images, answers), progress=False)
    assert certificate.bound == pytest.approx(beta.ppf(0.95, 10, len(images) - 9), abs=1e-6)


def test_a_body_with_no_trained_classifier_is_refused(published):
    with pytest.raises(adlcert.InputError, match="no trained classifier"):
        adlcert.holdout(f"hf:{published('bert')}", reviews(), progress=False)
