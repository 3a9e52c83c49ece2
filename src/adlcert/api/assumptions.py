"""What a claim takes on its author's word."""

from adlcert.certificate.file import Terms
from adlcert.certificate.sample import Sample


def assumptions(terms: Terms, sample: Sample, *, unlabeled: bool = False) -> list[str]:
    """Worked out from the terms, so that deleting a line of the file hides nothing from an auditor."""
    assumed = [
        "The examples are independent draws from one distribution: not grouped by patient or writer, not rebalanced.",
        "Nothing fitted to the examples (scaling, PCA, feature selection, a vocabulary) shaped the inputs.",
        "The architecture's code holds nothing learned, and has an output for every class that can occur.",
        _choices(terms),
    ]
    if terms.reference == "given":
        assumed.append(f"The reference {'was trained on other data, and ' * terms.pretrained}never saw these examples.")
    if terms.repeats:
        assumed.append("Inputs that repeat do so by nature, not through oversampling or augmenting.")
    if unlabeled:
        assumed.append("The unlabeled inputs are fresh draws from the same distribution, and influenced no choice.")
    return [*assumed, *sample.assumptions]


def _choices(terms: Terms) -> str:
    paid = [f"one choice from a list of {terms.tried:,} made beforehand"] * (terms.tried > 1)
    paid += [f"choices that {terms.extra_bits:,} bits describe"] * (terms.extra_bits > 0)
    exception = f", but for {' and '.join(paid)}" if paid else ""
    return f"The architecture, the reference and δ were chosen without seeing the examples{exception}."
