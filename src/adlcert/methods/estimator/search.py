"""The search for an estimator's header. The weights stay as they are; only their noise is chosen."""

import math
from collections.abc import Sequence

import torch

from adlcert.certificate.bits import Bits
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.network import full_precision
from adlcert.certificate.proofs.estimator.form import Form, Layer
from adlcert.certificate.proofs.estimator.header import Header, write_header
from adlcert.certificate.proofs.estimator.measure import FormReader
from adlcert.certificate.state import State
from adlcert.methods.estimator.objective import Batch, Objective, outlines
from adlcert.methods.problem import Effort, Problem

STEPS = {"quick": 80, "normal": 240, "thorough": 800}  # for each frame
MOST_DRAWS = {"quick": 256, "normal": 1024, "thorough": 4096}  # for each example
NORMAL_NUMBERS = {"quick": 2**27, "normal": 2**29, "thorough": 2**32}  # that one pass may draw
FEWEST_DRAWS = 8
BATCH = 512
MOST_EXAMPLES = 8192
MOST_FEATURES = 2**25
MOST_BITS_AN_EXAMPLE = 1.0  # a frame that costs more cannot pay for itself
ERF_DEVIATION = 0.6


def moved(weights: State, reference: State) -> list[str]:
    return [name for name in sorted(reference) if not weights[name].equal(reference[name])]


def first_form(evidence: Evidence) -> Form:
    """Raises `FormError` for a network that the estimator does not serve."""
    inputs, labels = next(evidence.sample.batches(2))
    with full_precision():
        return _form_reader(evidence)(inputs, len(labels))[0]


def draws_for(form: Form, examples: int, effort: Effort) -> int:
    return min(max(NORMAL_NUMBERS[effort] // (examples * numbers_in_a_draw(form)), FEWEST_DRAWS), MOST_DRAWS[effort])


def numbers_in_a_draw(form: Form) -> int:
    return sum(len(layer.bias) for layer in form.layers)


def find_header(evidence: Evidence, problem: Problem, effort: Effort) -> tuple[Bits, Form]:
    width, weights = first_form(evidence).features.shape[1], evidence.weights or {}
    few, reading = problem.sample.few(min(MOST_EXAMPLES, max(BATCH, MOST_FEATURES // width))), _form_reader(evidence)
    with full_precision():
        read = [reading(inputs, len(labels)) for inputs, labels in few.batches()]
    form, reference = Form(torch.cat([each.features for each, _ in read]), read[0][0].layers), read[0][1]
    examples = len(problem.sample)
    candidates = [
        outline
        for outline in outlines(form, few.take(torch.arange(1)), moved(weights, problem.reference))
        if not outline.columns or len(write_header(outline, problem.reference)) < MOST_BITS_AN_EXAMPLE * examples
    ]
    scored = []
    for done, outline in enumerate(candidates):
        scored.append(_tuned(problem, outline, form, reference, few.labels, STEPS[effort]))
        evidence.progress("Choosing the noise", (done + 1) / len(candidates), None)
    _, header = min(scored, key=lambda outcome: outcome[0])
    return problem.processes.gather(write_header(header, problem.reference))[0], form


def _form_reader(evidence: Evidence) -> FormReader:
    weights, reference = evidence.weights or {}, evidence.reference
    network = evidence.architecture.with_weights(weights, evidence.device)
    return FormReader(network, moved(weights, reference), weights, reference)


@torch.inference_mode(False)
@torch.enable_grad()
def _tuned(
    problem: Problem, outline: Header, form: Form, reference: Sequence[Layer], labels: torch.Tensor, steps: int
) -> tuple[float, Header]:
    examples, first = len(problem.sample), form.first_outputs()
    bits = (
        len(write_header(outline, problem.reference))
        + problem.extra_bits
        + math.log2(2 * examples**0.5 / problem.delta)
    )
    deviation = ERF_DEVIATION if outline.output else float(first.nan_to_num(0, 0, 0).abs().median()) / 2 or 1.0
    objective = Objective(outline, form, examples, bits, deviation, problem.seed)
    whole = Batch(first, objective.frame.energies(form.features), labels)
    usable = whole.first.isfinite().all(1) & whole.energies.isfinite().all(1)
    pool = usable.nonzero()[:, 0] if usable.any() else torch.arange(len(labels))
    generator = torch.Generator().manual_seed(problem.seed)
    for step in range(steps):
        rows = pool[torch.randint(len(pool), (BATCH,), generator=generator)]
        objective(Batch(*(part[rows] for part in whole)), form.layers, reference).backward()
        objective.step(0.25 * (1 - step / steps) ** 2)
    header, rows = objective.header(form.layers), torch.arange(MOST_EXAMPLES) % len(labels)
    return float(objective(Batch(*(part[rows] for part in whole)), form.layers, reference, header)), header
