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

ORIGINAL = "The claim is about the trained weights themselves, untouched."


PINNED = {
    "network": "The certificate pins its weights, and its scores on some inputs, but not its code.",
    "onnx": "The certificate pins the ONNX file.",
    "object": "The certificate pins only how it answers on this data: a model that answers alike here would pass too.",
    "predictions": "The certificate pins only the predictions. Which model made them, and how, is the author's word.",
}


@dataclass(frozen=True)
class ProofInWords:
    subject: str
    about: str  # which model the claim covers
    counted: str  # what the certificate's mistakes are
    answers: str  # whose confusion matrix was counted
    message: Callable[[Bits, int, State], list[PageBlock]]  # from its own bits, all the bits and the tensors' shapes
    rows: list[tuple[str, str]] = field(default_factory=list)  # its other numbers
    growing: tuple[str, ...] = ()  # its counts that a forecast scales with the sample
    detail: Callable[[Bits], list[tuple[str, str]]] = lambda _: []  # what its message says, if that is short
    advice: str = "A fresh test set usually gives a tighter bound; --test shows it."
    guards: str = "on the data, the reference, the model's state, and outputs that depend on one input"


def in_words(proof: Proof) -> ProofInWords:
    match proof:
        case DisagreementProof():
            inner = in_words(proof.inner)
            rows = [*inner.rows, ("Disagreement with the original", share(proof.disagreements, proof.examples))]
            said = replace(inner, subject="the original network", about=ORIGINAL, rows=rows)
            if proof.other is not None:
                about = (
                    f"The bound is that of {inner.subject}, plus how far the other model disagrees with it on "
                    f"{proof.examples:,} unlabeled inputs. {PINNED[proof.other.form]}"
                )
                rows = [*inner.rows, *([("Disagreement", rows[-1][1])] if proof.disagreements else [])]
                said = replace(inner, subject="the other model", about=about, rows=rows, advice="")
            return replace(said, growing=("examples", "disagreements"))
        case HoldOutProof():
            form = proof.model.form if proof.model else "object"
            about = f"The bound comes from a test set, whose freshness is the author's word. {PINNED[form]}"
            guards = "on the data" if form == "predictions" else "on the data, and outputs that depend on one input"
            answers = "The model's answers on the test set"
            return ProofInWords("the model", about, "Test error", answers, lambda *_: [], advice="", guards=guards)
        case ReplayProof():
            about = (
                "The network was trained on one part of the data and counted on the rest. `verify` trains it again, to "
                "the same bits, and never shows that run a held-out example."
            )
            rows = [("Trained on", f"{proof.seen:,} examples")]
            if proof.also_seen:
                counted = "held-out inputs, which count as mistakes; if they repeat by nature, say so with --repeats"
                rows.append(("Also trained on", f"{proof.also_seen:,} {counted}"))
            return ProofInWords(
                "the trained network",
                about,
                "Held-out error",
                "The trained network's answers on the held-out examples",
                bits_of_a_recipe,
                rows,
                advice="",
                detail=recipe_rows,
            )
        case EstimatorProof():
            rows = [
                ("Information in the weights", f"{math.ceil(proof.nats):,} nats"),
                ("The estimator's loss", f"{percent_up(proof.loss)} ({proof.draws:,} draws an example)"),
            ]
            return ProofInWords(
                "the original network",
                ORIGINAL,
                "Training error, original",
                "The original network's answers on the training data",
                partial(bits_of_an_estimator, proof.nats),
                rows,
            )
    about = (
        "The decoded network has the same architecture, with the weights that the certificate's message spells out; "
        "`export` hands it over. The claim is not about the original weights."
    )
    return ProofInWords(
        "the decoded network",
        about,
        "Training error, decoded",
        "The decoded network's answers on the training data",
        bits_of_a_network,
    )
