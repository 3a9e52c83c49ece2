"""Tiny published models, built from a configuration, and data that they can learn."""

import numpy as np
import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from adlcert.api.reading import read_for_author
from adlcert.api.sources import Sources
from adlcert.certificate.fields import Terms
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from adlcert.inputs.data.options import DataOptions

WORDS = ["[UNK]", "[PAD]", "[SEP]", "[CLS]", "great", "dull", "a", "film", "the", "plot", "and", "cast", '"', ","]
SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
_TEXT = {"vocab_size": len(WORDS), "max_position_embeddings": 40, "pad_token_id": 1, **SMALL}
_PICTURE = {"image_size": 32, "patch_size": 8, **SMALL}
BODIES = {
    "bert": lambda: hf.BertModel(hf.BertConfig(**_TEXT), add_pooling_layer=False),
    "roberta": lambda: hf.RobertaModel(hf.RobertaConfig(**_TEXT)),
    "gpt2": lambda: hf.GPT2Model(hf.GPT2Config(vocab_size=len(WORDS), n_positions=40, n_embd=16, n_layer=1, n_head=2)),
    "fnet": lambda: hf.FNetModel(hf.FNetConfig(**_TEXT)),  # it has no mask, so padding changes its output
    "trained": lambda: hf.BertForSequenceClassification(hf.BertConfig(**_TEXT)),
    "resnet": lambda: hf.ResNetForImageClassification(
        hf.ResNetConfig(embedding_size=4, hidden_sizes=[8, 12], depths=[1, 1], layer_type="basic", num_labels=20)
    ),
    "vit": lambda: hf.ViTModel(hf.ViTConfig(**_PICTURE)),
    "dinov2": lambda: hf.Dinov2Model(hf.Dinov2Config(**_PICTURE)),
}
IMAGE_MODELS = ("resnet", "vit", "dinov2")


def tokenizer(pads=True):
    backend = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 3))
    special = {"pad_token": "[PAD]"} if pads else {"eos_token": "[PAD]"}
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="[UNK]", model_max_length=32, **special)


def image_processor():
    return hf.BitImageProcessorPil(size={"shortest_edge": 40}, crop_size={"height": 32, "width": 32})


def publish(kind, folder):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        BODIES[kind]().save_pretrained(folder)
    (image_processor() if kind in IMAGE_MODELS else tokenizer(pads=kind != "gpt2")).save_pretrained(folder)


def reviews(count=200, seed=0):
    generator = np.random.default_rng(seed)
    labels = generator.integers(0, 2, count).tolist()
    sizes = generator.integers(5, 14, count)
    fillers = [" ".join(generator.choice(WORDS[6:12], size)) for size in sizes]
    return [
        f"{['dull ', 'great '][y] * size}{text}" for y, size, text in zip(labels, sizes, fillers, strict=True)
    ], labels


def pictures(count=120):
    """Noise, in which the class's colour is the brightest."""
    generator = np.random.default_rng(0)
    labels = generator.integers(0, 3, count)
    images = generator.integers(0, 100, (count, 12, 12, 3)) + 150 * np.eye(3)[labels][:, None, None]
    return images.astype(np.uint8), labels


def shaken(model):
    """As good as fine-tuned: every trainable tensor has moved."""
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for parameter in filter(lambda parameter: parameter.requires_grad, model.parameters()):
            parameter += 0.3 * torch.randn(parameter.shape, generator=generator)
    return model.eval()


def evidence_for(model, data, **sources):
    return read_for_author(Sources(model, data, **sources), Terms(pretrained=True), DecodedProof).evidence


def subject_of(folder, data, weights=None, reference=None, options=None, **arguments):
    reading = {
        name: value
        for name, value in vars(options or DataOptions()).items()
        if name not in ("format", "task", "held_out")
    }
    return evidence_for(
        f"hf:{folder}", data, weights=weights, reference=reference, model_arguments=arguments, **reading
    )


def scores_of(subject):
    with torch.no_grad():
        return subject.architecture.with_weights(subject.weights).scores(next(subject.sample.batches())[0])
