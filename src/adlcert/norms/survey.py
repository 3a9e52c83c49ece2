"""Every bound on one trained network, from one trace, one set of norms and one pass over the sample."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from adlcert.certificate.network import Network
from adlcert.certificate.sample import Sample
from adlcert.errors import InputError
from adlcert.inputs.code import random_states_kept
from adlcert.norms import direct
from adlcert.norms.classical import counting, covering, dense, peeling
from adlcert.norms.curve import Bound, Case, Curve, evaluate
from adlcert.norms.description import description_length
from adlcert.norms.layers import Affine
from adlcert.norms.measured import MeasuredNetwork, NotCovered, measure
from adlcert.norms.statistics import SampleStatistics, sample_statistics
from adlcert.norms.tracing import CHECKED, only_input, trace

BOUNDS: dict[str, tuple[str, Callable[[Case], Curve]]] = {
    "daniely_granot_literal": ("Daniely-Granot, literal", partial(description_length, variant="literal")),
    "daniely_granot_tuned": ("Daniely-Granot, tuned", partial(description_length, variant="tuned")),
    "parameter_count": ("Parameter count", counting.parameter_count),
    "bartlett_foster_telgarsky": ("Bartlett-Foster-Telgarsky 2017", covering.bartlett_foster_telgarsky),
    "neyshabur_2015_frobenius": ("Neyshabur et al. 2015, Frobenius", peeling.frobenius_2015),
    "neyshabur_2015_path": ("Neyshabur et al. 2015, path", peeling.path_2015),
    "neyshabur_2018_pac_bayes": ("Neyshabur et al. 2018, PAC-Bayes", dense.pac_bayes),
    "neyshabur_2019_unit_wise": ("Neyshabur et al. 2019, unit-wise", dense.unit_wise),
    "golowich_2018_frobenius": ("Golowich et al. 2018, Frobenius", peeling.frobenius_2018),
    "golowich_2018_path": ("Golowich et al. 2018, path", peeling.path_2018),
    "graf_2022": ("Graf et al. 2022", covering.graf),
    "daniely_granot_direct": ("Daniely-Granot, direct", direct.around_reference),
    "direct_from_zero": ("Direct, from zero", direct.from_zero),
}
INPUT_ROUNDING = 1e-6  # inputs scaled to a norm in float32 miss it by less than this
_IMAGE_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class Survey:
    case: Case
    bounds: list[Bound]
    assumptions: list[str]  # about the inputs


def survey(trained: Network, reference: Network, sample: Sample, delta: float, input_norm: float | None) -> Survey:
    """Both networks are on the CPU and in eval mode. `input_norm` is the user's word, if they gave it."""
    examples = sample.take(torch.arange(min(CHECKED, len(sample))))
    network = measure(trace(trained, examples), trace(reference, examples, check=False))
    # The margins are those of the very layers that the norms describe: the logits, before any softmax.
    scores = trained.scores if network.trace.obstacle else network.trace.scores
    with random_states_kept():
        statistics = sample_statistics(scores, sample, _hidden_reference(network))
    shape = only_input(examples).shape[1:]
    input_norm, assumptions = _input_norm(input_norm, statistics, sample, shape)
    case = Case(network, statistics, delta, input_norm)
    return Survey(case, [evaluate(name, title, bound, case) for name, (title, bound) in BOUNDS.items()], assumptions)


def _hidden_reference(network: MeasuredNetwork) -> Affine | None:
    """The reference of the hidden layer, if the unit-wise bound will need the size of its outputs."""
    try:
        return dense.two_layers(network)[0].reference
    except NotCovered:
        return None


def _input_norm(
    stated: float | None, statistics: SampleStatistics, sample: Sample, shape: torch.Size
) -> tuple[float | None, list[str]]:
    """A bound for the whole distribution. The sample can refute one, but never supplies it."""
    if stated is not None:
        if statistics.largest_norm > stated * (1 + INPUT_ROUNDING):
            raise InputError(
                f"--input-norm is {stated:g}, but an example has norm {statistics.largest_norm:.7g}. "
                "Give a bound on the Euclidean norm of every input that could ever occur."
            )
        return stated * (1 + INPUT_ROUNDING), [f"No input, seen or unseen, has a norm above {stated:g}."]
    from_bytes = bool(sample.from_bytes)
    if not statistics.in_unit_cube or not (from_bytes or (len(shape) == 3 and shape[0] in _IMAGE_CHANNELS)):
        return None, []
    norm = math.sqrt(shape.numel())
    kind = "bytes divided by 255" if from_bytes else "images with pixels in [0, 1]"
    return norm, [f"All inputs, seen or unseen, are {kind}, so their norm is at most √{shape.numel()}."]
