"""The one place where reports tell the kinds of proof apart."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from adlcert.certificate.bits import Bits
from adlcert.certificate.proofs.base import Proof
from adlcert.certificate.proofs.disagreement import DisagreementProof
from adlcert.certificate.proofs.estimator.proof import EstimatorProof
from adlcert.certificate.proofs.holdout import HoldOutProof
from adlcert.certificate.proofs.replay.proof import ReplayProof
from adlcert.certificate.state import State
from adlcert.report.document import percent_up, share
from adlcert.report.page import PageBlock
from adlcert.report.page_bits import bits_of_a_network, bits_of_a_recipe, bits_of_an_estimator, recipe_rows

PINNED = {
    "network": "The certificate identifies {} by its weights and some of its scores, but not by its code.",
    "onnx": "The certificate identifies {} by its ONNX file.",
    "object": "The certificate identifies {} only by its answers here, so one that answers alike would pass too.",
    "predictions": "The certificate identifies only the predictions. Which model made them is the author's word.",
}


@dataclass(frozen=True, kw_only=True)
class ProofInWords:
    subject: str  # the model that the claim covers
    counted: str  # the model whose mistakes were counted, which is another if the bound was carried over
    where: str = "the training data"  # on which they were counted
    error: str  # the name of their share
    about: str
    proved: list[str] = field(default_factory=list)
    message: Callable[[Bits, int, State], list[PageBlock]]  # from its own bits, all the bits and the tensors' shapes
    rows: list[tuple[str, str]] = field(default_factory=list)  # its other counts
    detail: Callable[[Bits], list[tuple[str, str]]] = lambda _: []  # what its message says, if that is short


def in_words(proof: Proof, *, classifies: bool = True) -> ProofInWords:
    match proof:
        case DisagreementProof():
            return _carried(proof, in_words(proof.inner), classifies)
        case HoldOutProof(model=pin):
            return ProofInWords(
                subject="the model",
                counted="the model",
                where="the test set",
                error="Test error",
                about="It is only the author's word that the test set is fresh. "
                + PINNED[pin.form if pin else "object"].format("the model"),
                message=lambda *_: [],
            )
        case ReplayProof(seen=seen, also_seen=repeated):
            also = f"{repeated:,} held-out inputs, which count as mistakes; if they repeat by nature, pass --repeats"
            return ProofInWords(
                subject="the trained network",
                counted="the trained network",
                where="the held-out examples",
                error="Held-out error",
                about="The network was trained on part of the data and tested on the rest, which `verify` confirms.",
                proved=[
                    f"The held-out examples played no part in training. Training again on the other {seen:,} alone "
                    "gives exactly the same weights.",
                    "Trying other training settings or thresholds cannot flatter the bound, which allows for them all.",
                ],
                message=bits_of_a_recipe,
                rows=[("Trained on", f"{seen:,} examples"), *[("Also trained on", also)] * bool(repeated)],
                detail=recipe_rows,
            )
        case EstimatorProof():
            return ProofInWords(
                subject="the original network",
                counted="the original network",
                error="Training error, original",
                about="The claim is about the trained weights themselves, untouched.",
                proved=[
                    "The original network stays accurate when noise is added to its weights. That limits how much of "
                    "the training data it can have memorised, and the bound allows for so much."
                ],
                message=partial(bits_of_an_estimator, proof.nats),
                detail=lambda _: [
                    ("Information in the weights", f"{math.ceil(proof.nats):,} nats"),
                    ("The estimator's loss", f"{percent_up(proof.loss)} ({proof.draws:,} draws an example)"),
                ],
            )
    return ProofInWords(
        subject="the decoded network",
        counted="the decoded network",
        error="Training error, decoded",
        about="The claim is not about the original network. The decoded one has its architecture, with other weights "
        "that the certificate spells out; `export` hands it over.",
        proved=[
            "The certificate spells out the decoded network in full. Its length limits how much of the training data "
            "that network can have memorised, and the bound allows for so much."
        ],
        message=bits_of_a_network,
    )


def _carried(proof: DisagreementProof, inner: ProofInWords, classifies: bool) -> ProofInWords:
    subject, first, error = "the original network", inner.counted, inner.error
    about = f"plus how far the two disagree on {proof.examples:,} unlabeled inputs."
    if proof.other:
        subject, first, error = "the other model", "the first model", f"{error.partition(',')[0]}, first model"
        about += f" The other model's own errors were not counted. {PINNED[proof.other.form].format(subject)}"
    else:
        about = f"a simpler one that the certificate spells out, {about}"
    apart = share(proof.disagreements, proof.examples) if classifies else f"measured on {proof.examples:,} inputs"
    return replace(
        inner,
        subject=subject,
        counted=first,
        error=error,
        about=f"The bound is that of {first}, {about}",
        proved=[*inner.proved, f"The error of {subject} is at most that of {first}, plus their disagreement."],
        rows=[*inner.rows, ("Disagreement", apart)],
    )
