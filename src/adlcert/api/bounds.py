"""`bounds`: the paper's bound on a trained network, beside the classical ones."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adlcert.api.assumptions import assumptions
from adlcert.api.origin import plain_arguments, repeating_call, write_report
from adlcert.api.outputs import Location, require_writable, write_whole
from adlcert.api.subject import Subject, read_subject, refuse
from adlcert.certificate.file import Terms
from adlcert.certificate.guards.data import sample_obstacles
from adlcert.certificate.guards.independence import unstable
from adlcert.certificate.guards.model import unowned_state
from adlcert.certificate.network import Network
from adlcert.certificate.sample import Sample
from adlcert.errors import InputError
from adlcert.inputs.code import random_states_kept
from adlcert.inputs.task import DataOptions
from adlcert.norms.survey import Survey, survey
from adlcert.report.bounds_result import Bounds, layer_norms

PLOT_FILES = ("bounds.png", "margins.png")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ReportedBounds(Bounds):
    arguments: dict[str, Any]

    def report(self, path: Location) -> None:
        """Write one self-contained HTML page."""
        from adlcert.report.page_contents import bounds_page  # matplotlib is slow to import

        write_report(path, bounds_page(self, repeating_call("bounds", self.arguments)), self.arguments)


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
    """Bound the true error of `model` itself from its norms, by Daniely and Granot's theorem and by nine others.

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
    options = DataOptions(label, classes, preprocess)
    subject = read_subject(
        model, data, weights=weights, reference=reference, model_arguments=model_arguments, options=options
    )
    if subject.weights is None:
        raise InputError("The model was given as code, which is untrained. Give its trained weights with --weights.")
    terms = Terms(reference=subject.reference.kind, pretrained=bool(pretrained), repeats=bool(repeats))
    result = bounds_of(subject, delta, input_norm, terms)
    if files:
        _write_plots(result, files)
    given = {"model": model, "weights": weights, "reference": reference, "data": data, "input_norm": input_norm}
    given |= {"delta": delta, "pretrained": terms.pretrained, "repeats": terms.repeats}
    arguments = plain_arguments(given | {"model_arguments": model_arguments} | vars(options))
    return ReportedBounds(**vars(result), arguments=arguments)


def bounds_of(subject: Subject, delta: float, input_norm: float | None, terms: Terms) -> Bounds:
    assert subject.weights is not None
    with random_states_kept():
        refuse([*unstable(subject.sample, "data"), *subject.reference_obstacles(terms.pretrained)])
        trained, start = map(subject.architecture.with_weights, (subject.weights, subject.reference.state))
        found = survey(trained, start, subject.sample, delta, input_norm)
        # A bound of 1 or more is true whatever the data, so the guards that read all of it wait for a lower one.
        if any(bound.value is not None and bound.value < 1 for bound in found.bounds):
            refuse(list(_obstacles_to_a_claim(subject, trained, terms.repeats)))
    return _result(found, subject.sample, terms)


def _obstacles_to_a_claim(subject: Subject, trained: Network, repeats: bool) -> Iterator[str]:
    yield from unowned_state(trained, subject.sample, trusted_code=subject.built)
    yield from sample_obstacles(subject.sample, "data", repeats=repeats)


def _result(found: Survey, sample: Sample, terms: Terms) -> Bounds:
    case = found.case
    distances = any(bound.value is not None and bound.name.startswith("daniely_granot") for bound in found.bounds)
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
        assumptions=assumptions(terms, sample) + found.assumptions,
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
