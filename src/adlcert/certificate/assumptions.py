"""What a claim takes on its author's word."""

from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import Terms
from adlcert.certificate.formats.v2 import ReadingOptions
from adlcert.certificate.guards.deployed import has_unchecked_predict
from adlcert.certificate.guards.instance import unpaid_values
from adlcert.certificate.metrics.recall import BalancedError
from adlcert.certificate.proofs.base import Proof
from adlcert.errors import listed


def assumptions(evidence: Evidence, proof: Proof | type[Proof], reading: ReadingOptions) -> list[str]:
    """Worked out afresh, so that deleting a line of the file hides nothing. The message belongs to `proof`."""
    terms = evidence.terms
    draws = "examples are independent draws from one distribution: not grouped by patient or writer, not rebalanced"
    if evidence.sample.groups is not None:
        draws = "groups are independent draws from one distribution, each with all its examples, and not rebalanced"
    assumed = [
        f"The {draws}.",
        "Nothing fitted to the examples (scaling, PCA, feature selection, a vocabulary) shaped the inputs.",
    ]
    if proof.opaque:
        assumed.append(_choices(terms, "The model, δ and whether to ask for the plain error alone were"))
    elif evidence.builtin or terms.network:
        assumed.append(_choices(terms, "δ was"))
        # The data decides a described network's outputs, and the classes that a balanced error averages over.
        if evidence.sample.task == "classification" and (terms.network or BalancedError() in evidence.goal.asked):
            assumed.append("Every class that can occur is among the examples.")
    else:
        assumed.append(
            "The architecture's code holds nothing learned, and has an output for every class that can occur."
        )
        assumed.append(_choices(terms, "The architecture, the reference and δ were"))
    if built := [name for name, is_built in terms.constants.items() if is_built]:
        assumed.append(
            f"These tensors, which the code builds or loads, were not fitted to the examples: {listed(built)}."
        )
    if unpaid := unpaid_values(evidence):
        assumed.append(f"These values of the model were fixed without the examples: {listed(unpaid)}.")
    role = "original" if evidence.unlabeled and not evidence.other else proof.covers
    if has_unchecked_predict(evidence, role) or not evidence.results.get(("predict", bool(evidence.other)), True):
        assumed.append("The answer comes from `forward`. The model's `predict` was not checked, and is not covered.")
    if terms.reference == "given":
        trained = "was trained on other data, and " if terms.pretrained else ""
        assumed.append(f"The reference {trained}never saw these examples.")
    if terms.repeats:
        assumed.append(
            "Examples that repeat, look alike or share a group do so by nature, not through copying or augmenting, "
            "and new examples come from the same groups."
        )
    if reading.label is not None:
        assumed.append(f"The labels were to be {reading.label!r} before the examples were seen.")
    if evidence.sample.groups is not None:
        named = "as they are" if reading.group is None else repr(reading.group)
        assumed.append(f"The groups were to be {named} before the examples were seen.")
    if reading.model_arguments and not evidence.origin.published:  # whose own description says so
        assumed.append(f"The model's arguments were fixed without the examples: {reading.model_arguments}.")
    assumed += proof.assumptions
    if evidence.unlabeled is not None:
        assumed.append("The unlabeled inputs are fresh draws from the same distribution, and influenced no choice.")
    if evidence.other and (order := evidence.other.outputs.classes):
        assumed.append(f"The other model's classes are read as these labels, in this order: {listed(order, 20)}.")
    return [*assumed, *evidence.sample.assumptions, *(evidence.other.sample.assumptions if evidence.other else ())]


def unconfirmed(stated: ReadingOptions, found: ReadingOptions) -> list[str]:
    """For an auditor who holds the same examples in another form than the certificate records."""
    names = ["label", "group", "classes", "columns", "layout", "types", "day_first"]
    if not found.classes and all(name == str(number) for number, name in enumerate(stated.classes or ())):
        names.remove("classes")  # numbers need no names
    names += ["model_arguments"] if found.model_arguments else []  # an instance shows none
    other = [name.replace("_", " ") for name in names if getattr(stated, name) != getattr(found, name)]
    said = f"Your data differs from the certificate in its {listed(other)}. `predict` and ONNX files go by the latter."
    return [said] if other else []


def _choices(terms: Terms, what: str) -> str:
    paid = []
    if terms.tried > 1:
        paid.append(f"one choice from a list of {terms.tried:,} made beforehand")
    if terms.extra_bits:
        paid.append(f"choices that {terms.extra_bits:,} bits describe")
    exception = f", but for {' and '.join(paid)}" if paid else ""
    return f"{what} chosen without seeing the examples{exception}."
