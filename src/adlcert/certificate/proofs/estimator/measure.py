"""One pass over the examples: prove the network's form, and sample the estimator's loss."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import torch
from torch import Tensor

from adlcert.certificate.evidence import Evidence
from adlcert.certificate.mistakes import TOLERANCE, margins
from adlcert.certificate.network import Inputs, Network
from adlcert.certificate.proofs.estimator.form import Form, Layer, read_form, trace
from adlcert.certificate.proofs.estimator.header import Header
from adlcert.certificate.proofs.estimator.noise import ROUNDING, Noise, margin_of, reach_of
from adlcert.certificate.proofs.estimator.symbols import FormError, with_symbols
from adlcert.certificate.state import State

LOSS_UNIT = 2**24  # losses are added as whole numbers, rounded up
NUMBERS_AT_ONCE = 2**16


class Measurement(NamedTuple):
    loss: Fraction  # the mean over examples and draws
    nats: float


class FormReader:
    """A network as features and layers, in float64. The layers must come out the same from every batch."""

    def __init__(self, network: Network, moving: Sequence[str], weights: State, reference: State) -> None:
        if not moving:
            raise FormError("its weights are the reference's, so nothing was trained")
        if differing := [name for name in reference if name not in moving and not weights[name].equal(reference[name])]:
            raise FormError(f"its tensor {differing[0]} gets no noise, yet differs from the reference")
        self._symbolic = replace(network, module=with_symbols(network.module, moving))
        self._values = [{name: state[name].double() for name in moving} for state in (weights, reference)]
        self._layers: list[tuple[Layer, ...]] = []

    def __call__(self, inputs: Inputs, rows: int) -> tuple[Form, tuple[Layer, ...]]:
        """The trained form, and the reference's layers."""
        scores = trace(self._symbolic, inputs)
        forms = [read_form(scores, values, rows) for values in self._values]
        self._layers = self._layers or [form.layers for form in forms]
        for form, first, whose in zip(forms, self._layers, ["its", "the reference's"], strict=True):
            now, before = ([tensor for layer in layers for tensor in layer] for layers in (form.layers, first))
            if not all(tensor.isfinite().all() for tensor in now):
                raise FormError(f"{whose} layers hold numbers that are not finite")
            if len(now) != len(before) or not all(map(torch.equal, now, before)):
                raise FormError("its layers change from one batch to the next")
        return forms[0], forms[1].layers


def measure(header: Header, network: Network, evidence: Evidence, draws: int) -> Measurement:
    """`network` holds the evidence's weights, and `draws` are made for each example."""
    reading = FormReader(network, header.moving, evidence.weights or {}, evidence.reference)
    generator, tolerance, noise, nats = evidence.generator(1), evidence.tolerance, None, math.inf

    def normal(shape: torch.Size) -> Tensor:
        return torch.from_numpy(generator.standard_normal(shape))

    def loss_of(inputs: Inputs, labels: Tensor) -> Tensor:
        nonlocal noise, nats
        form, reference = reading(inputs, len(labels))
        if noise is None:
            noise = Noise.named_by(header, form.layers)
            nats = float(noise.nats(form.layers, reference)) * (1 + tolerance)
            if noise.output and not reach_of(form.layers[1].weight) * (1 + ROUNDING) <= noise.output[2]:
                raise FormError("two rows of its last layer lie further apart than the message says")
        actual = margins(network.scores(inputs), labels)
        # Where the module itself, in float32, is wrong and the formula is not, the module is believed.
        doubted = ~actual.isfinite() | ((actual <= 0) & (margin_of(form.outputs(), labels) > TOLERANCE))
        first, variance = form.first_outputs(), noise.variance(noise.frame.energies(form.features))
        order, loss = torch.arange(len(labels)).repeat(draws), torch.zeros_like(labels)
        for rows in order.split(max(1, NUMBERS_AT_ONCE // first.shape[1])):
            drawn = noise.losses(first[rows], variance[rows], form.layers[-1], labels[rows], normal, tolerance)
            loss.index_add_(0, rows, (drawn.where(~doubted[rows], 1.0) * LOSS_UNIT).ceil().long())
        return loss

    losses = evidence.measure(evidence.sample, loss_of, "Sampling the estimator")
    if not math.isfinite(nats):
        raise FormError("it lies infinitely far from the reference")
    return Measurement(Fraction(sum(losses.tolist()), LOSS_UNIT * draws * len(losses)), nats)
