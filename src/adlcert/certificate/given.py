"""A model that adlcert does not look inside, and how a certificate pins it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from adlcert.certificate import fingerprints
from adlcert.certificate.fields import Digest, Strict
from adlcert.certificate.network import Network, full_precision
from adlcert.certificate.origin import Origin
from adlcert.certificate.sample import BATCH, Sample
from adlcert.certificate.state import tensors

Form = Literal["network", "onnx", "object", "predictions"]
OutputKind = Literal["labels", "probabilities", "logits", "numbers"]
NEVER = -1e30  # the score of a class that a model cannot answer with
PROBED = 256  # examples
SUMS = 8


class Outputs(Strict):
    """How a model's outputs were read. `predict` reads them so again, since a few rows are too little to tell."""

    answers: OutputKind = "logits"
    scores: OutputKind | None = None  # if it gives them apart from its answers
    classes: list[str] = Field(default_factory=list)  # the label of each score
    renamed: dict[str, str] = Field(default_factory=dict)  # the label of each answer that is not its own label
    preprocess: bool = False
    arguments: bool = False  # its code was given keywords, and `reading` records the first model's


@dataclass(frozen=True)
class Given:
    """It comes with its inputs, and is run on them by position. Any scores past the classes are for other answers."""

    form: Form
    sample: Sample
    answers: Callable[[Tensor], Tensor]  # scores whose highest is the answer
    scores: Callable[[Tensor], Tensor] | None  # None if it gives only answers
    digest: str | None = None  # of its weights or its file
    batch: int = BATCH
    network: Network | None = None
    origin: Origin = field(default_factory=Origin)
    loaded: bool = False  # its weights came apart from its code
    outputs: Outputs = field(default_factory=Outputs)
    label: str | None = None  # the column of the labels, where that was not named

    @classmethod
    def of(cls, network: Network, sample: Sample) -> Self:
        def scores(rows: Tensor) -> Tensor:
            with full_precision():
                return network.scores(sample.take_again(rows)).cpu()

        return cls("network", sample, scores, scores, network=network)

    def probed(self) -> Tensor:
        """Some examples that the file's order plays no part in choosing, in an order of their own."""
        identities = self.sample.identities
        some = np.argpartition(identities, min(PROBED, len(identities)) - 1)[:PROBED]
        return torch.from_numpy(some[identities[some].argsort()])


class Pin(Strict):
    """No bound rests on it. It tells an auditor whether they hold the model that the claim is about."""

    form: Form
    digest: Digest  # of the weights, the file or the answers
    sums: Annotated[list[float], Field(max_length=SUMS)]  # of some outputs with fixed signs, which survive rounding
    loaded: bool = False
    outputs: Outputs = Outputs()

    @classmethod
    def of(cls, given: Given, answers: Tensor, unit: float) -> Self:
        digest, sample = given.digest, given.sample
        if given.network is not None:
            digest = fingerprints.of_whole(tensors(given.network.module))
        elif digest is None:  # the last bits of a predicted number differ between processors
            parts = [] if answers.is_floating_point() else list(answers.view(len(answers), -1).T.numpy())
            digest = fingerprints.of_rows([sample.identities, *parts])
        sums = [] if given.form == "predictions" else _sums(given, unit)
        return cls(form=given.form, digest=digest, sums=sums, loaded=given.loaded, outputs=given.outputs)

    def matches(self, found: "Pin") -> bool:
        same = self.model_dump(exclude={"sums", "loaded"}) == found.model_dump(exclude={"sums", "loaded"})
        return same and len(self.sums) == len(found.sums) and bool(np.allclose(self.sums, found.sums, 1e-5, 1e-4))


def _sums(given: Given, unit: float) -> list[float]:
    rows = given.probed()
    scores = (given.scores or given.answers)(rows).double()
    if given.sample.task == "regression":
        values = scores[:, 1] / unit
    else:
        shares = scores.softmax(1) if given.sample.task == "classification" else scores.sigmoid()
        values = shares @ torch.linspace(0, 1, scores.shape[1], dtype=torch.float64)
    signs = np.unpackbits(given.sample.identities[rows.numpy()].astype(np.uint8)[:, None], 1) * 2.0 - 1
    return [float(f"{total:.7g}") for total in values.nan_to_num(0, 0, 0).numpy() @ signs / len(rows) ** 0.5]
