"""`bounds`: the paper's bound on a trained network, beside the classical ones."""

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from adlcert.api.calls import plain_arguments, repeating_call, write_report
from adlcert.api.outputs import Location, require_writable, write_whole
from adlcert.api.reading import read_for_author
from adlcert.api.sources import Sources
from adlcert.certificate.assumptions import assumptions
from adlcert.certificate.budget import budget_of
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import Terms
from adlcert.certificate.formats.v2 import Claim, ReadingOptions
from adlcert.certificate.guards.all import input_obstacles, network_obstacles
from adlcert.certificate.guards.independence import unstable
from adlcert.certificate.guards.reference import reference_obstacles
from adlcert.certificate.proofs.estimator.proof import EstimatorProof
from adlcert.errors import InputError, refuse
from adlcert.inputs.code import isolated
from adlcert.norms.survey import survey
from adlcert.norms.tracing import CHECKED, trace
from adlcert.report.bounds_result import Bounds, layer_norms

PLOT_FILES = ("bounds.png", "margins.png")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ReportedBounds(Bounds):
    arguments: dict[str, Any]

    def report(self, path: Location) -> None:
        """Write one self-contained HTML page."""
        from adlcert.report.page_contents import bounds_page  # matplotlib is slow to import

        write_report(path, bounds_page(self, repeating_call("bounds", self.arguments)), self.arguments)


@isolated()
def bounds(
    model: Any,
    data: Any,
    *,
    weights: Any = None,
    reference: Any = None,
    input_norm: float | None = None,
    delta: float = 0.05,
    pretrained: bool = False,
    repeats: bool = False,
    plots: Location | None = None,
    model_arguments: dict[str, Any] | str | None = None,
    label: str | None = None,
    classes: Sequence[Any] | str | None = None,
    preprocess: str | Callable[[Any], Any] | None = None,
) -> ReportedBounds:
    """Bound the true error of `model` itself from its norms, by Daniely and Granot's theorem and by other bounds.

    `model` is a trained module, or code that builds one together with `weights`; `data` is what it was trained on.
    `reference` holds the weights from before training, and defaults to zeros. `input_norm` bounds the Euclidean norm
    of every input that could occur; images in [0, 1] need none. `plots` names a folder for the two plots.

    Each bound holds on its own with probability 1 − `delta`. Expect values far above 1.
    """
    if not 0 < delta < 1:
        raise InputError(f"delta must lie strictly between 0 and 1, got {delta}.")
    if input_norm is not None and not 0 < input_norm < math.inf:
        raise InputError(f"--input-norm must be a finite number above 0, got {input_norm}.")
    files = [] if plots is None else _plot_files(plots, [model, data, weights, reference, preprocess])
    reading = {"model_arguments": model_arguments, "label": label, "classes": classes, "preprocess": preprocess}
    sources = Sources(model, data, weights=weights, reference=reference, device="cpu", **reading)  # type: ignore[arg-type]
    word = Terms(pretrained=bool(pretrained), repeats=bool(repeats))
    evidence, _, options, _ = read_for_author(sources, word, EstimatorProof)
    if evidence.weights is None:
        raise InputError("The model was given as code, which is untrained. Give its trained weights with --weights.")
    refuse([*unstable(evidence.sample, "data"), *reference_obstacles(evidence, evidence.weights)])
    result = _bounds_of(evidence, options, delta, input_norm)
    if files:
        _write_plots(result, files)
    given = {"model": model, "weights": weights, "reference": reference, "data": data, "input_norm": input_norm}
    given |= {"delta": delta, "pretrained": word.pretrained, "repeats": word.repeats}
    return ReportedBounds(**vars(result), arguments=plain_arguments(given | reading))


def bounds_beside(claim: Claim, evidence: Evidence) -> Bounds:
    """For a certificate's report. The author's choices cost these bounds what they cost the certificate."""
    # A network that no bound covers, such as a language model, may take hours to run over its data on a CPU.
    first, _ = next(evidence.sample.batches(CHECKED))
    if obstacle := trace(evidence.architecture.with_weights(evidence.weights or {}), first).obstacle:
        raise InputError(f"None applies: {obstacle}.")
    if not np.array_equal(replace(evidence.sample).identities, evidence.sample.identities):  # a copy reads them anew
        raise InputError("The examples have changed since the claim was counted.")
    budget = budget_of(claim.delta, claim.terms)
    if (delta := float(budget.delta) * 0.5**budget.bits) < 1e-300:
        raise InputError("The author's extra bits leave them too small a δ for floating point.")
    return _bounds_of(evidence, claim.reading, delta, None)


def _bounds_of(evidence: Evidence, options: ReadingOptions, delta: float, input_norm: float | None) -> Bounds:
    sample, evidence = evidence.sample, replace(evidence, seed=0, unlabeled=None)
    trained, start = map(evidence.architecture.with_weights, (evidence.weights or {}, evidence.reference))
    found = survey(trained, start, sample, delta, input_norm)
    # A bound of 1 or more is true whatever the data, so the guards that read all of it wait for a lower one.
    # Like the estimator's, these bounds count the weights' distance from the reference.
    if any(bound.value is not None and bound.value < 1 for bound in found.bounds):
        refuse([*input_obstacles(evidence, EstimatorProof), *network_obstacles(evidence, {"original": trained})])
    case = found.case
    distances = any(bound.value is not None and bound.name == "daniely_granot_tuned" for bound in found.bounds)
    return Bounds(
        layers=[layer_norms(norms, operator_distance=distances) for norms in case.network.norms.values()],
        bounds=found.bounds,
        delta=case.delta,
        examples=case.statistics.examples,
        training_error=case.statistics.training_error,
        guessing_error=case.statistics.guessing_error,
        input_norm=case.input_norm,
        margins=case.statistics.margins,
        decisions=list(sample.decisions),
        assumptions=assumptions(evidence, EstimatorProof, options) + found.assumptions,
    )


def _plot_files(folder: Location, inputs: list[object]) -> list[Path]:
    folder = Path(folder).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. --plots names a folder, which gets {' and '.join(PLOT_FILES)}.")
    files = [folder / name for name in PLOT_FILES]
    for path in files if folder.exists() else [folder]:
        require_writable(path, inputs)
    return files


def _write_plots(result: Bounds, files: list[Path]) -> None:
    from adlcert.report.bounds_plots import plot_bounds, plot_margins  # matplotlib is slow to import

    for path, plot in zip(files, (plot_bounds, plot_margins), strict=True):
        path.parent.mkdir(exist_ok=True)
        plot(result).savefig(image := io.BytesIO(), format="png", dpi=100)
        write_whole(path, image.getvalue())
