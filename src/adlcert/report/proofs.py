"""The one place where reports tell the kinds of proof apart."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from adlcert.certificate.bits import Bits
from adlcert.certificate.proofs.base import Proof
from adlcert.certificate.proofs.disagreement import DisagreementProof
from adlcert.certificate.proofs.estimator.proof import EstimatorProof
from adlcert.certificate.proofs.replay.proof import ReplayProof
from adlcert.certificate.state import State
from adlcert.report.document import percent_up, share
from adlcert.report.page import PageBlock
from adlcert.report.page_bits import bits_of_a_network, bits_of_a_recipe, bits_of_an_estimator, recipe_rows

ORIGINAL = "The claim is about the trained weights themselves, untouched."


@dataclass(frozen=True)
class ProofInWords:
    about: str  # which network the claim covers
    counted: str  # what the certificate's mistakes are
    message: Callable[[Bits, int, State], list[PageBlock]]  # from its own bits, all the bits and the tensors' shapes
    rows: list[tuple[str, str]] = field(default_factory=list)  # its other numbers
    growing: tuple[str, ...] = ()  # its counts that a forecast scales with the sample
    detail: Callable[[Bits], list[tuple[str, str]]] = lambda _: []  # what its message says, if that is short
    advice: str = "A fresh test set usually gives a tighter bound; --test shows it."


def in_words(proof: Proof) -> ProofInWords:
    match proof:
        case DisagreementProof():
            inner = in_words(proof.inner)
            rows = [*inner.rows, ("Disagreement with the original", share(proof.disagreements, proof.examples))]
            return ProofInWords(ORIGINAL, inner.counted, inner.message, rows, ("examples", "disagreements"))
        case ReplayProof():
            about = (
                "The network was trained on one part of the data and counted on the rest. `verify` trains it again, to "
                "the same bits, and never shows that run a held-out example."
            )
            rows = [("Trained on", f"{proof.seen:,} examples")]
            if proof.also_seen:
                counted = "held-out inputs, which count as mistakes; if they repeat by nature, say so with --repeats"
                rows.append(("Also trained on", f"{proof.also_seen:,} {counted}"))
            return ProofInWords(about, "Held-out error", bits_of_a_recipe, rows, advice="", detail=recipe_rows)
        case EstimatorProof():
            rows = [
                ("Information in the weights", f"{math.ceil(proof.nats):,} nats"),
                ("The estimator's loss", f"{percent_up(proof.loss)} ({proof.draws:,} draws an example)"),
            ]
            return ProofInWords(ORIGINAL, "Training error, original", partial(bits_of_an_estimator, proof.nats), rows)
    about = (
        "The decoded network has the same architecture, with the weights that the certificate's message spells out; "
        "`export` hands it over. The claim is not about the original weights."
    )
    return ProofInWords(about, "Training error, decoded", bits_of_a_network)
